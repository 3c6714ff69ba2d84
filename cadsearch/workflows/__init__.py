"""The public Python API, one file for each command."""

from cadsearch.lazy import keep_resolving

keep_resolving(__name__, ["applying", "listings", "tables"], to="cadsearch")
