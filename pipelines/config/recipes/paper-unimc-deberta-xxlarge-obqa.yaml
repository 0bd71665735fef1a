# The fourth member of the paper's ensemble. It uses the original DeBERTa checkpoint in UniMC's layout.
# To use UniMC's checkpoint, set it as the backbone. That is untested.
extends: paper-deberta-xxlarge-obqa
layout: unimc
max_tokens: 512
