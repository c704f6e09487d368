PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# The kept runs shared their machines, so their times compare nothing.
REPORT := $(BIN)/lra-bench report --no-timings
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
	$(REPORT) results/reproduced --output results/reproduced.md
	$(REPORT) results/tasks --output results/tasks.md
	$(REPORT) results/medium --output results/medium.md
	$(REPORT) results/backbones-mqar --output results/backbones-mqar.md
	$(REPORT) results/backbones-image --output results/backbones-image.md
	$(REPORT) results/backbones-copying --output results/backbones-copying.md
	$(REPORT) results/initializations --baseline model.init=legs --published none \
		--output results/initializations.md --figures results/figures
	$(REPORT) results/delta-parity --output results/delta-parity.md
	$(REPORT) results/taps --published none --output results/taps.md
	$(REPORT) results/hippo --choose train.lr --baseline model.init=legs --published none \
		--output results/hippo.md --x model.d_state --x-label "state size N" --figures results/figures/hippo
	$(REPORT) results/pretraining --baseline model.init=legs --published none \
		--output results/pretraining.md
