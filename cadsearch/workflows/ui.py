"""cadsearch ui"""

from collections.abc import Callable
from typing import Any

from cadsearch.errors import CadsearchError
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.tracking.ui_server import serving
from cadsearch.tracking.views import links


def show_ui(
    sweep: str | None,
    port: int | None,
    on_ready: Callable[[dict[str, str], bool], None],
    **options: Any,
) -> None:
    """Calls ``on_ready`` with links by title, and whether this process serves them."""
    with open_store(Arguments(options, StoreOptions)[StoreOptions]) as store:
        known = Sweeps(store)
        ledger = known.named(sweep) if sweep else next(reversed(known.all()), None)
        if store.uri.startswith("http"):
            on_ready(links(store.shown_uri, ledger), False)
            return
        with serving(store, port) as (address, server):
            on_ready(links(address, ledger), True)
            raise CadsearchError(f"MLflow's UI ended by itself, with status {server.wait()}.")
