"""cadsearch promote"""

from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import open_store
from cadsearch.workflows.signatures import public


@public(StoreOptions)
def promote(model_uri: str, *, options: Arguments) -> str:
    """Give a version the alias ``champion``. Returns the version's URI."""
    with open_store(options[StoreOptions]) as store:
        registry = Registry(store)
        version = registry.resolve(model_uri)
        registry.promote(version)
        return uri_of(version)
