"""The images that jobs train on, as NumPy arrays."""
