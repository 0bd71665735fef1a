"""Text analysis: normalisation, tokenization into words, and lemmas."""
