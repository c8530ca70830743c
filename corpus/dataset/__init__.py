"""The folder that an export makes: its layout, writer and reader. Nothing here needs the database or a key."""
