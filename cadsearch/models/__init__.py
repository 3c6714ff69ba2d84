"""Learners, strategies, oversamplers, and the ranker that chains them."""
