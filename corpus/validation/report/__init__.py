"""The validation report: its page, plots and wording."""
