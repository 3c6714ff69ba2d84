"""The catalogue's limits, for estimators that are built in Python rather than from a space."""

from functools import cache
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator

from cadsearch.errors import InputError
from cadsearch.spec.methods.rbm_paper import LIMITS


def check_limits(estimator: BaseEstimator) -> None:
    for name, value in estimator.get_params().items():
        if name not in LIMITS:
            continue
        try:
            plain = value.item() if isinstance(value, np.generic) else value
            _limits_of(name).validate_python(plain, strict=True)
        except ValidationError as error:
            rule = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"{name} {rule}, got {value!r}.") from None


def check_pixels(rows: np.ndarray) -> None:
    if rows.min() < 0 or rows.max() > 1:
        raise InputError("Pixels must lie between 0 and 1. Scale them, or pass pixels=False.")


@cache
def _limits_of(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(LIMITS[name])
