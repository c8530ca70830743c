"""Removes classes of phones from an export, and measures what that costs a recogniser."""
