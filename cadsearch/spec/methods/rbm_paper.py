"""The methods of the RBM paper."""

from cadsearch.spec.methods.method import Method

METHODS: tuple[Method, ...] = ()
