"""Conversion of published question layouts to the rows that `layouts` parses."""
