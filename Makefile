PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Files run side by side, in the order that tests/conftest.py gives them.
PYTEST := $(BIN)/pytest --dist=loadfile --no-loadscope-reorder

# The tests start many processes, and each would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-all lint bench constraints

demo: $(READY)  ## Sweep the simulated cohort and register the winner
	$(BIN)/cadsearch sweep fpt-adaboost

install: $(READY)

test: $(READY)
	$(PYTEST) --numprocesses=2 -m "not slow"

# One more process than two cores need, since these tests spend some of their time waiting.
test-slow: $(READY)  ## Clusters, servers, faults and installs
	$(PYTEST) --numprocesses=3 -m slow

test-all: $(READY)
	$(PYTEST) --numprocesses=3 --durations=20

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

constraints:  ## Pin what .venv holds now
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[all,dev]'
	touch $@
