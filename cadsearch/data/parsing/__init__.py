"""Parsing a table's cells into a cohort."""
