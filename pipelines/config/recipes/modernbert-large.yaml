extends: roberta-large
backbone: answerdotai/ModernBERT-large
template: prose
