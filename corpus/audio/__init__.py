"""Decodes, analyses, measures, edits and plays audio, in blocks."""
