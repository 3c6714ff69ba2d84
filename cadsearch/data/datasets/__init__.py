"""Cohorts that need no file."""
