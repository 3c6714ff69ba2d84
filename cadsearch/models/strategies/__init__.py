"""Strategies, which set each row's label and cost."""
