"""The path scorer: a linear model of relation paths, given the words of a question."""
