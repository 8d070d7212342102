"""Submitting, queueing and changing jobs and analyses."""
