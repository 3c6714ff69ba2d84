"""Choosing the executor that the options ask for."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadsearch.environment import environment
from cadsearch.search.executor import Executor, InProcess
from cadsearch.search.on_ray.executor import OnRay
from cadsearch.spec.options import ComputeOptions


@contextmanager
def open_executor(compute: ComputeOptions) -> Iterator[Executor]:
    """An executor that lasts for the block. Ray is imported and started only once it is needed."""
    # Ray may start while a store is open, and each puts back the environment that it found.
    with environment({}):
        if compute.in_process:
            yield InProcess()
        else:
            with OnRay(compute) as executor:
                yield executor
