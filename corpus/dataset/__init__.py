"""Lays out, writes and reads the folder that an export makes. Nothing here needs the database or a key."""
