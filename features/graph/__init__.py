"""The knowledge graph: its file formats, its index and entity linking."""
