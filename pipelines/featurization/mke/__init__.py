"""Builds MKE's features: image resources, their encodings and subgraphs."""
