"""What the API, the worker and the command have in common."""
