"""cadsearch beside LightGBM and AutoGluon, on the same patients, with one core and equal time."""
