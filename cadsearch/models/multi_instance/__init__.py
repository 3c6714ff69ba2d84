"""Learners that need only patients' labels."""
