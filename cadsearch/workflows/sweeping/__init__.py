"""The plan, the session and the winners that the sweeping commands share."""
