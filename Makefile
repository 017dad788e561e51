PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks gpu gpu-tests gpu-speed gpu-search gpu-power

demo: .venv/installed
	$(BIN)/wattnas search digits --budget 1m --out runs/demo
	$(BIN)/wattnas export runs/demo runs/digits.onnx

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 \
		--dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# All of docs/benchmarks.md that has a script; that page says what DATA holds.
BENCH := $(BIN)/python benchmarks
OUT ?= runs/benchmarks
PHOTOS = $(OUT)/flowers $(OUT)/trash $(OUT)/steel
benchmarks: .venv/installed
	$(if $(DATA),,$(error Give the folder of reference data: make benchmarks DATA=FOLDER))
	$(BENCH)/commands.py
	$(BENCH)/dashboard_speed.py
	$(BENCH)/training_speed.py --seconds 3
	OMP_NUM_THREADS=1 $(BENCH)/kills.py
	OMP_NUM_THREADS=1 $(BENCH)/long_search.py
	OMP_NUM_THREADS=1 $(BENCH)/scaling.py --data $(DATA)
	OMP_NUM_THREADS=1 $(BENCH)/table_search.py $(DATA)
	OMP_NUM_THREADS=1 $(BENCH)/predictors.py $(DATA)
	$(BENCH)/thesis.py experiments $(OUT)/thesis
	$(BENCH)/thesis.py cascade $(OUT)/cascade --seed 102
	$(BENCH)/thesis.py seed $(OUT)/seed
	$(BENCH)/image_search.py run $(OUT)/images
	tar -xf $(DATA)/cifar10-sample.tar.gz -C $(OUT)
	for set in flowers trash steel; do tar -xf $(DATA)/$$set.tar.gz -C $(OUT); done
	$(BENCH)/near_copies.py $(PHOTOS:%=%/train) $(OUT)/cifar10-sample/train fashion-mnist
	$(BENCH)/scores.py run $(OUT)/scores --data $(PHOTOS)
	$(BENCH)/scores.py report $(OUT)/scores
	$(BENCH)/photos.py run $(OUT)/photos --data $(PHOTOS) $(OUT)/cifar10-sample
	$(BENCH)/photos.py run $(OUT)/photos --data $(OUT)/flowers --budget 30s
	$(BENCH)/photos.py run $(OUT)/photos --data $(OUT)/flowers --budget 1m --per-class 20
	$(BENCH)/photos.py run $(OUT)/photos --data $(OUT)/flowers --seeds 201 --methods random usual frozen
	$(BENCH)/photos.py report $(OUT)/photos --plot $(OUT)/photos.html
	$(BENCH)/image_search.py report $(OUT)/images --plot $(OUT)/front.html

# Everything that needs an NVIDIA GPU, one check at a time. One that fails does not stop the rest.
gpu: .venv/installed
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No CUDA device.')"
	$(MAKE) --keep-going --jobs 1 gpu-tests gpu-speed gpu-search gpu-power

gpu-tests:
	$(BIN)/pytest -m gpu

gpu-speed:
	$(BIN)/python benchmarks/training_speed.py --device cuda:0
	$(BIN)/python benchmarks/training_speed.py --device cuda:0 --workers 4

gpu-search:
	$(BIN)/python benchmarks/image_search.py run runs/gpu --budget 8m --seeds 101 --methods guided

gpu-power:
	$(BIN)/wattnas search fashion-mnist --device cuda --budget 4m --out runs/gpu-power \
		--preset denser-power --set sensing=true

.venv/installed: pyproject.toml requirements/pinned.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements/pinned.txt --editable ".[dev]"
	touch $@
