"""Reads users' files: tables, dates, annotations and TOML."""
