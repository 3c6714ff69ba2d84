"""Search, assess and register models that clear healthy patients without missing a sick one."""
