"""The frozen, packed transformer encoder, and the loading of pretrained checkpoints."""
