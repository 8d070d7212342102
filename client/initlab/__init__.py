"""The Python client of initlab."""
