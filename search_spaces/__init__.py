"""The built-in search spaces, installed as cadsearch.search_spaces."""
