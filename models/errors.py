"""The error for invalid user input. It is defined here because this package imports no sibling."""


class ModelError(ValueError):
    """A backbone or a setting is unusable, for the reason in the message."""
