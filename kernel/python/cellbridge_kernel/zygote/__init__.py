"""One warmed-up interpreter per template, of which each new Python context is a fork."""
