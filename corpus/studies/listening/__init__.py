"""Makes listening tests, runs them, and analyses the answers."""
