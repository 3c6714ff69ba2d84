"""What a sweep is asked to do, as plain schemas that import quickly."""
