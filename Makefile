PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
VERSIONS ?= $(foreach python,3.11 3.12 3.13,$(python):lowest-direct $(python):highest)

.PHONY: install demo test test-all gpu-check test-gpu test-wheel test-versions lint results

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/lra-bench sweep quickstart --jobs 2

test: install
	$(PYTEST) --numprocesses 2 -m "not slow"

# A third process uses the core that stands idle while a test waits for Slurm.
test-all: test
	$(PYTEST) --numprocesses 3 -m slow

gpu-check: install
	$(BIN)/python -m tools.gpu_check $(ARGS)

test-gpu: install
	$(BIN)/pytest -m gpu

test-wheel:
	PYTHON=$(PYTHON) .ci/check-install

test-versions: install
	$(BIN)/pip install --quiet uv
	PATH="$(abspath $(BIN)):$$PATH" .ci/check-versions $(VERSIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: install
	$(BIN)/lra-bench report results/reproduced --output results/reproduced.md
	$(BIN)/lra-bench report results/tasks --output results/tasks.md
	$(BIN)/lra-bench report results/medium --output results/medium.md
	$(BIN)/lra-bench report results/backbones-mqar --output results/backbones-mqar.md
	$(BIN)/lra-bench report results/backbones-image --output results/backbones-image.md
	$(BIN)/lra-bench report results/backbones-copying --output results/backbones-copying.md
	$(BIN)/lra-bench report results/initializations --baseline model.init=legs --published none \
		--output results/initializations.md --figures results/figures
	$(BIN)/lra-bench report results/delta-parity --output results/delta-parity.md
	$(BIN)/lra-bench report results/taps --published none --output results/taps.md
	$(BIN)/lra-bench report results/hippo --choose train.lr --baseline model.init=legs --published none \
		--output results/hippo.md --x model.d_state --x-label "state size N" --figures results/figures/hippo
	$(BIN)/lra-bench report results/pretraining --baseline model.init=legs --published none \
		--output results/pretraining.md
