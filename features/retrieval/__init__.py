"""Retrieval of each question-choice pair's knowledge."""
