PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest CUDA that the driver supports, or nothing if there is no driver.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
CUDA := $(if $(filter 12,$(DRIVER)),cuda12,cuda13)
# PyTorch's CPU build is enough, and is used if pip is set up to find it. Its default build is
# large, and needs CUDA 13's packages. `make test TORCH=` skips its tests instead.
TORCH := $(if $(filter cuda13,$(CUDA)),torch==2.13.0)

.PHONY: demo test lint benchmark reference check-install

demo: $(VENV)/.runs
	$(BIN)/shoal demo

test: $(VENV)/.tests
	$(BIN)/pytest -q -n auto --maxprocesses 8

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the figures in docs/performance.md.
benchmark: $(VENV)/.tests
	$(BIN)/pip install -q -r benchmarks/requirements.txt $(if $(DRIVER),'cupy-$(CUDA)x>=14')
	$(BIN)/python -m benchmarks.publish

reference: $(VENV)/.runs
	$(BIN)/python scripts/write_reference.py

# Installs the last commit for each of PYTHONS, as in `make check-install PYTHONS=python3.13`.
check-install:
	$(PYTHON) scripts/check_install.py $(PYTHONS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "shoal needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12 demo"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.$(if $(DRIVER),[$(CUDA)])'
	touch $@

# The tests compile with NVRTC even where there is no GPU.
$(VENV)/.tests: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev,$(CUDA)]' $(TORCH)
	touch $@
