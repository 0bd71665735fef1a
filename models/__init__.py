"""Frozen encoders, prefixes and heads. This package needs PyTorch and transformers, and no sibling."""
