"""Scoring one configuration in folds and on the hold-out, and the records that result."""
