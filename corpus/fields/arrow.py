"""Gives `arrow_type`, which lives in `declarations`, under its earlier address."""

from corpus.fields.declarations import arrow_type

__all__ = ["arrow_type"]
