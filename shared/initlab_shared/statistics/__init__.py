"""Intervals and tests, as pure functions. SciPy is imported on first use, to start fast."""
