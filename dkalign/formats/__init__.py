"""One reader a file format. Each cuts its files into pieces that tasks read for themselves."""
