"""cadsearch simulate"""

from pathlib import Path

from cadsearch.data.cohort import Cohort
from cadsearch.data.datasets import simulator
from cadsearch.data.writing import write_cohort
from cadsearch.workflows.places import SIMULATION
from cadsearch.workflows.signatures import public


@public()
def simulate(out: str | Path | None = None, *, size: str = "demo", seed: int = 0) -> Cohort:
    """A simulated screening cohort of size ``demo`` or ``kdd``, written to ``out`` if given."""
    path = None if out is None else SIMULATION.claim(out)
    cohort = simulator.simulate(size, seed)
    if path:
        write_cohort(cohort, path)
    return cohort
