"""What runs in the Celery process: claiming jobs, watching trainers and storing results."""
