"""The models of every reply. None of them knows SQL."""
