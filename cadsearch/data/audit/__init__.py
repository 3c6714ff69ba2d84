"""Signs that a cohort would flatter a model."""
