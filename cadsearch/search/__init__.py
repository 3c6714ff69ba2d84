"""Which trials run, as Optuna proposes them, and where: on Ray Tune or in this process."""
