"""The trainer, its checkpoints and its worker processes."""
