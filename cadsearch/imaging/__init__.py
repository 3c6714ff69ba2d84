"""Making cohorts from images."""
