"""Embedding images with a frozen, pretrained backbone."""
