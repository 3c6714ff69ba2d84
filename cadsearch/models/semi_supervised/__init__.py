"""Learners that also label an unlabelled pool."""
