"""What runs in the child process, around training."""
