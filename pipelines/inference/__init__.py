"""A stored model: its files, its lineage and its predictions."""
