"""The applicability guard: a patient is cleared only on input of a kind that training showed."""
