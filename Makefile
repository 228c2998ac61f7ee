PYTHON ?= python3
BIN := .venv/bin

.PHONY: install figures demo docs test bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

figures: install
	$(BIN)/landscape figures checkpoints/*/ --out runs/figures

demo: install
	$(BIN)/landscape demo

docs: install
	$(BIN)/mkdocs build

test: install docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist worksteal

bench: install
	$(BIN)/python benchmarks/analyses.py $(BENCH)
	$(BIN)/python benchmarks/diagnosis.py $(BENCH)
	$(BIN)/python benchmarks/training.py $(BENCH)
	$(BIN)/python benchmarks/sizes.py $(BENCH)
