"""The `mvp` command line."""
