"""Repeats published experiments on an export folder."""
