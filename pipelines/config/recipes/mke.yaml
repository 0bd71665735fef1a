# MKE on a prefix-tuned RoBERTa-large with the default views and paths. Set images=DIRECTORY or images=commons.
extends: roberta-large
model: mke
epochs: 3
tuned_layers: 5
learning_rate: 5e-3
network_learning_rate: 3e-4
