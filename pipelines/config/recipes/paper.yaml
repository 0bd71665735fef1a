# The settings common to all columns of MVP-Tuning's Table 11. The other paper recipes extend this one.
backbone: FacebookAI/roberta-large
data: csqa
self_view: paper
template: pair
max_tokens: 400
tuned_layers: all
readout: first
readout_layer: last
head: random
epochs: 100
evaluations_per_epoch: 1
patience: none
batch_size: 8
learning_rate: 1e-3
head_learning_rate: 1e-3
prefix_length: 100
