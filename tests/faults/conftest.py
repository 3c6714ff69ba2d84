import pytest

pytest.register_assert_rewrite("tests.faults.clinic", "tests.faults.processes")

from tests.faults.clinic import clinic, swept, undisturbed  # noqa: E402, F401
