"""Filtering, paging and reading jobs and their results."""
