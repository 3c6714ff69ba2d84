"""What keeps reading quick changes no value, and loads no library that it does not need."""

import subprocess
import sys

import numpy as np
import pytest


def test_a_small_table_is_read_without_slow_libraries(save):
    program = (
        "import sys, cadsearch.data.loading as loading, cadsearch.data.writing\n"
        "loading.load_cohort(sys.argv[1])\n"
        "print(*sys.modules)"
    )
    path = save("patient_id,label,size,sex\nA,1,1.5,f\nB,0,2,m\nC,0,3,f\nD,0,4,m\n")
    loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "pyarrow.csv" in loaded
    assert not {"scipy.special", "psutil", "pyarrow.parquet", "openpyxl", "sklearn"} & set(loaded)


@pytest.mark.parametrize("row", [0, 150])
@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    ("cell", "number"),
    [("", np.nan), ("NA", np.nan), (" n/a", np.nan), ("Lost", np.nan), ("<3", 3), ("−2", -2)],
)
def test_an_odd_cell_reads_alike_in_the_first_rows_and_below_them(read, row, mark, cell, number):
    cells = [f"{n}{mark}5" for n in range(200)]
    cells[row] = cell
    rows = "".join(f"P{n:03};0;{each};1\n" for n, each in enumerate(cells))
    cohort = read(f"patient_id;label;x;y\n{rows}", missing_values="lost")
    expected = np.arange(200) + 0.5
    expected[row] = number
    np.testing.assert_array_equal(cohort.views["features"][:, 0], expected)
