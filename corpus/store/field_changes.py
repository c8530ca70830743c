"""Forwards to `migrate`, until its importers name that."""

from corpus.store.migrate import apply_fields

__all__ = ["apply_fields"]
