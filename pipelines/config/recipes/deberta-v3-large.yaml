extends: roberta-large
backbone: microsoft/deberta-v3-large
epochs: 3
tuned_layers: 4
learning_rate: 5e-3
