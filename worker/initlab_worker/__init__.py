"""The Celery worker, which supervises trainer processes and stores their results."""
