"""Queries and storage beside MLflow. See docs/performance.md for the command."""
