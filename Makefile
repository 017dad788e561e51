PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/installed
	$(BIN)/wattnas search digits --budget 1m --out runs/demo
	$(BIN)/wattnas export runs/demo runs/digits.onnx

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Everything that needs an NVIDIA card.
gpu: .venv/installed
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/training_speed.py --device cuda
	$(BIN)/python benchmarks/image_search.py run runs/gpu --budget 8m --seeds 101 --methods guided

.venv/installed: pyproject.toml requirements/pinned.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements/pinned.txt --editable ".[dev]"
	touch $@
