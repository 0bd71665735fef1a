extends: modernbert-large
backbone: answerdotai/ModernBERT-base
