"""The public Python API, one recipe a file."""
