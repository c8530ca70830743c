"""Measures pitch, formants and voice quality, and maps the speakers by them."""
