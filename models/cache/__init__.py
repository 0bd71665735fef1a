"""The disk cache of the frozen layers' hidden states."""
