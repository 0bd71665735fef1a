"""From a recipe to validated features in the feature store."""
