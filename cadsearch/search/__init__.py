"""The search: Optuna proposes trials, a scheduler makes jobs of them, and an executor runs them."""
