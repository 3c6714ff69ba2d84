"""Cohorts: how they are read, simulated, audited and split."""
