"""cadsearch.load"""

from cadsearch.data.cohort import Cohort
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.spec.arguments import Arguments
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.signatures import public


@public(TableLayout)
def load(data: Data, *, options: Arguments) -> Cohort:
    """Read a table once, to pass to several calls."""
    return load_cohort(data, options[TableLayout])
