"""Detecting candidate regions in mammograms."""
