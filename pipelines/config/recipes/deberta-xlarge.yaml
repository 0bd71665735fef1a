extends: deberta-v3-large
backbone: microsoft/deberta-xlarge
tuned_layers: 8
