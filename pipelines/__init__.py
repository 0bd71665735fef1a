"""One module for each command, and the subpackages that implement the commands."""
