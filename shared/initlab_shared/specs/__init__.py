"""What a user can ask for, with its validation and defaults."""
