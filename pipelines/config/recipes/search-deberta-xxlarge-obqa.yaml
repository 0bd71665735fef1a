# Runs one trial per GPU of the machine, or of the cluster at RAY_ADDRESS. With devices=2, a trial uses two.
extends: deberta-xxlarge
data: obqa
device: cuda
epochs: 6
trials: 32
trial_gpus: 1
space:
  learning_rate: {low: 1e-3, high: 4e-2, log: true}
  head_learning_rate: {low: 2e-5, high: 5e-4, log: true}
  prefix_length: [32, 64, 120]
  prefix_init: [random, relation]
  # Each combination of the next two keys needs a separate layer cache.
  tuned_layers: [8, 16]
  views: [self, multi]
