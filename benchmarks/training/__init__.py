"""Training speed, from submission to stored results, beside scripts that do the same work."""
