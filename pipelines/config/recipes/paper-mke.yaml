# MKE as in the paper: RoBERTa-large is fine-tuned, and reads no knowledge as text.
model: mke
data: csqa
backbone: FacebookAI/roberta-large
views: none
path_scorer: false
self_view: longest
template: pair
tuning: full
readout: first
readout_layer: last
head: random
epochs: 10
batch_size: 128
evaluations_per_epoch: 1
checkpoint_seconds: 900
image_weighting: equal
