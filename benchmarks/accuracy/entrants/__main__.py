import json
import sys
from importlib import import_module

import pandas as pd

from benchmarks.accuracy.entrants.rows import summarised

entrant = import_module(f"{__package__}.{sys.argv[1]}")
frame, options = pd.read_parquet("cohort.parquet"), json.loads(sys.argv[2])
scores = entrant.score(summarised(frame) if options.pop("summary", False) else frame, **options)
scores.rename_axis("patient_id").rename("score").to_csv("scores.csv")
