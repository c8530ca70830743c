"""Gives the options that live in `tables` and `dates` under their earlier address."""

from corpus.formats.dates import DateOrder
from corpus.formats.tables import AS_SAVED, SheetOptions

__all__ = ["AS_SAVED", "DateOrder", "SheetOptions"]
