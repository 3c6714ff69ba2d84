"""Forests that libraries grow, and that are stored and scored as plain arrays."""
