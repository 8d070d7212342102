"""Several runs on one CUDA device, each replaying its training step as a graph."""
