"""The models that take samples or text, and give results."""
