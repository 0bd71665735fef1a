"""The trainable parts of a model, and the combination of several models' probabilities."""
