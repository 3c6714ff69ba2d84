"""Each module scores the test patients of one split, in a process of its own.

``python -m benchmarks.accuracy.entrants MODULE OPTIONS`` reads ``cohort.parquet`` in the working
folder, and writes ``scores.csv``. Only the cadsearch entrant may import cadsearch, which
AutoGluon's environment lacks.
"""
