"""The model that is registered: from a cohort's rows to a decision for each patient."""
