"""The Feast feature store, and the validation of its rows."""
