"""The steps that see a patient's rows together: context before the learner, pooling after it."""
