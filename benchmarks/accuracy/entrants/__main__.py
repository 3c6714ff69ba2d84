import json
import sys
from importlib import import_module

import pandas as pd

entrant = import_module(f"{__package__}.{sys.argv[1]}")
scores = entrant.score(pd.read_parquet("cohort.parquet"), **json.loads(sys.argv[2]))
scores.rename_axis("patient_id").rename("score").to_csv("scores.csv")
