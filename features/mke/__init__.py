"""What MKE adds to the features: keywords, images with captions and scene graphs, and subgraphs."""
