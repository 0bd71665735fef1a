# MKE with small encoders, on synthetic questions and generated images.
model: mke
data: mke-sample
views: none
image_encoder: facebook/dinov2-small
caption_encoder: sentence-transformers/all-MiniLM-L6-v2
scene_encoder: sentence-transformers/all-MiniLM-L6-v2
graph_width: 64
interaction_layers: 2
readout_layer: last
network_learning_rate: 3e-3
learning_rate: 1e-2
epochs: 12
evaluations_per_epoch: 1
