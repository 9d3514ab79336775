"""The long-running processes: intake, and the Celery workers that drive each stage."""
