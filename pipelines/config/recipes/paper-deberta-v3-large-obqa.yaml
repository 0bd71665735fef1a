# Table 11 has no row for this member of the paper's ensemble, so it uses the other DeBERTas' settings.
extends: paper-deberta-xlarge-obqa
backbone: microsoft/deberta-v3-large
