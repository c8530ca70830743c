"""The screen of the open side, and its commands by subject, each with the dialogs that it opens."""
