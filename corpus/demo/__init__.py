"""Builds a small corpus of synthetic voices."""
