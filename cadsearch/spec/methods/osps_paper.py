"""The methods of the OSPS paper."""

from cadsearch.spec.methods.method import Method

METHODS: tuple[Method, ...] = ()
