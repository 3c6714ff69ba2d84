"""What leaving out each site in turn has shown. Stored as JSON, like the other records."""

from cadsearch.evaluation.records import Group, Record
from cadsearch.metrics.threshold import Threshold


class Site(Group):
    """A site's figures, under the model and the threshold that the other sites gave."""

    sweep: str
    model_uri: str
    threshold: Threshold


class Validation(Record):
    """A space, tried at each site by a sweep on all the others.

    Attributes:
        by: The column that names the sites.
        skipped: The sites without which the others gave no model, and why.
    """

    name: str
    space: str
    data: str
    simulated: bool
    by: str
    sites: list[Site]
    skipped: dict[str, str]
    warnings: list[str]
    command: str
