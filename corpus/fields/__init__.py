"""Declares fields, and parses their values and the conditions on them."""
