PYTHON ?= python3
BIN := .venv/bin

.PHONY: install figures demo test bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

figures: install
	$(BIN)/landscape figures checkpoints/*/ --out runs/figures

demo: install
	$(BIN)/landscape demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2

bench: install
	$(BIN)/pytest tests/test_scale.py -k Cuda
	$(BIN)/python benchmarks/analyses.py $(BENCH)
	$(BIN)/python benchmarks/memory.py $(BENCH)
	$(BIN)/python benchmarks/training.py $(BENCH)
