PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= build/lowest

.PHONY: demo test test-lowest lint generate bench

# Compiles, verifies and draws YOLO9-T and EoMT-s, into build/demo.
demo: .venv/.base
	$(BIN)/nnspec compile yolo9:t -o build/demo/yolo9_t.py
	$(BIN)/nnspec compile eomt:s -o build/demo/eomt_s.py
	$(BIN)/nnspec verify yolo9:t eomt:s
	$(BIN)/nnspec render yolo9:t -o build/demo/yolo9-t.png
	$(BIN)/nnspec render eomt:s -o build/demo/eomt-s.png
	$(BIN)/nnspec render yolo9:t -o build/demo/yolo9.html

# One thread for each worker, or they fight over the cores.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto -rs -m "not hub" $(ARGS)

# The lowest versions that pyproject.toml allows. CI leaves it out: it installs a second torch.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -p support.without_references -n auto -rs \
		-m "not hub" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.dev
	$(BIN)/nnspec generate
	$(BIN)/nnspec import torchvision.models:efficientnet_b0 --input 3x224x224 -o build/efficientnet.yaml
	$(BIN)/nnspec render build/efficientnet.yaml -o docs/imported.png
	$(BIN)/python scripts/write_op_reference.py

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[torch]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/.base

# The reference libraries have bounds of their own, so they are left out and their tests skipped.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python scripts/lowest_versions.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile -r $(LOWEST)/pins.txt -e ".[photos]" \
		jsonschema pypdf pytest pytest-xdist ruff
	touch $@
