"""Registration of models and ensembles in MLflow, and their promotion."""
