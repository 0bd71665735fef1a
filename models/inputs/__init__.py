"""Tokenization of questions, and packing of their rows into batches."""
