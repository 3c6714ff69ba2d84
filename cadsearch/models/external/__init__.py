"""Users' own learners."""
