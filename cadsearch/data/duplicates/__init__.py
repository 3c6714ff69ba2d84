"""Knowing patients again by their rows, and telling a copy from a stranger who looks the same."""
