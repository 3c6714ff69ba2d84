"""Listing the built-in search spaces."""

from cadsearch.spec.space_files import descriptions
from cadsearch.workflows.signatures import public


@public()
def spaces() -> dict[str, str]:
    """The description of each built-in space, by name."""
    return descriptions()
