"""Running trials on Ray Tune, as Optuna proposes them. The only importer of Ray."""
