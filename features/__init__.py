"""Questions, the knowledge graph, retrieval, validation and the feature store."""
