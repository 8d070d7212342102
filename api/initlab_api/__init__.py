"""The HTTP API and the results page."""
