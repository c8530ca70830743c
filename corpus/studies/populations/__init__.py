"""Chooses relevant populations, and measures what that choice does to likelihood ratios."""
