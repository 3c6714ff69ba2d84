"""Typer commands: each parses its arguments, calls one workflow and prints the result."""
