"""From images to cohorts."""
