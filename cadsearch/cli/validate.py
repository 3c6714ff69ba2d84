"""cadsearch validate"""

from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, follow_up, with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, progress_bar, say, tell
from cadsearch.errors import CadsearchError
from cadsearch.spec.options import VALIDATE_OPTIONS


@with_flags(*VALIDATE_OPTIONS)
def validate(
    space: Annotated[str, typer.Argument(help="A built-in space (see spaces), or a YAML file.")],
    data: DataFlag,
    by: Annotated[str, typer.Option(metavar="COLUMN", help="The column that names the sites.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Leave out each site in turn: sweep on the others, and try that model and threshold there.

    --trials and --timeout are for each site. The same command again resumes it.

    Example: cadsearch validate screen --data cohort.csv --by hospital
    """
    from cadsearch.reporting import group_tables

    with progress_bar("Trials") as update:
        result = cadsearch.validate(space, data, by=by, on_progress=update, **options)
    if as_json:
        print_json(result.to_dict())
    elif result.sites:
        say(f"Validation {result.name} on {result.data}, with 95% intervals\n", style="bold")
        print_table(*group_tables.group_table(result.by, result.sites))
        say("\n" + "\n".join(group_tables.site_findings(result)))
    tell(f"\nFor its forest plot: {follow_up(['report', result.name], options)}")
    if result.skipped:
        raise CadsearchError(" ".join(group_tables.skipped_sites(result)))
