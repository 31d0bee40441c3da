# `make demo` and `make test` set up .venv by themselves. `make gpu-check` needs no network.
PYTHON ?= python3
GPU_PYTHON ?= 3.12
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint gpu-check gpu-wheels

demo: $(VENV)/installed
	$(BIN)/gasvm search --example breast_cancer --seed 0

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# For a GPU machine with no network: the small packages that a search of a CSV file needs. Run it elsewhere, and copy .whl.
gpu-wheels:
	$(PYTHON) -m pip download -d .whl --only-binary=:all: --python-version $(GPU_PYTHON) \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 chardet filelock platformdirs xopen

gpu-check:
	$(if $(wildcard .whl/*.whl),$(PYTHON) -m pip install -q --no-index --no-deps --upgrade --target .whl/site .whl/*.whl)
	PYTHONPATH=$(CURDIR)/.whl/site:$$PYTHONPATH $(or $(wildcard $(BIN)/python),$(PYTHON)) -m bench gpu_check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed
