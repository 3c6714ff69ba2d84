"""Oversamplers, which add synthetic positive rows."""
