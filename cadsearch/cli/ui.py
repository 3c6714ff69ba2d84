"""cadsearch ui"""

from typing import Annotated, Any

import typer

from cadsearch.cli.flags import with_flags
from cadsearch.cli.output import say, tell
from cadsearch.spec.options import StoreOptions


@with_flags(StoreOptions)
def ui(
    name: Annotated[
        str | None,
        typer.Argument(help="A sweep, comparison or validation (default: the latest sweep)."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 5000, or any that is free.")
    ] = None,
    **options: Any,
) -> None:
    """Serve MLflow's UI on this machine only, and print links to a result and its trials.

    Example: cadsearch ui first-try --port 5050
    """
    from cadsearch.workflows.ui import show_ui

    show_ui(name, port, _print_links, **options)


def _print_links(links: dict[str, str], is_serving: bool) -> None:
    for title, link in links.items():
        say(f"{title}:\n  {link}")
    if is_serving:
        tell("Press Ctrl-C to stop.")
