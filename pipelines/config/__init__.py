"""Recipes, search spaces and study grids. This package imports neither MLflow nor PyTorch."""
