ENVIRONMENT := $(or $(VIRTUAL_ENV),$(CONDA_PREFIX),.venv)
VERSION := $(shell cat .python-version)
PYTHON := "$(ENVIRONMENT)/bin/python"
# Two processes share the cores, so idle threads must not spin.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(PYTHON) -m pytest -q --numprocesses 2 --dist loadfile

# Paths reach the shell as variables, so any character in them is safe.
path_option = $(if $($1),$2 "$$$1")
option = $(if $($1),$2 $($1))
RUN_OPTIONS = $(call path_option,DATA,--data) $(call path_option,RUN,--run) $(call option,PRESET,--preset) \
	$(call option,MODEL,--model) $(call option,MINUTES,--minutes) $(call option,STEPS,--steps) \
	$(call option,GPUS,--gpus) $(call path_option,CONFIG,--config) $(OPTIONS)

# Installs when pyproject.toml has changed. The torch pin applies only where there is no torch to replace.
define install
	@test -x $(PYTHON) || python$(VERSION) -m venv "$(ENVIRONMENT)" || \
		{ echo "lfsr needs Python $(VERSION), with venv. Install it, or activate an environment that has it." >&2; exit 2; }
	@cmp -s pyproject.toml "$(ENVIRONMENT)/.lfsr-$@" || { \
		pin=$$($(PYTHON) -c "import importlib.util as u; print('' if u.find_spec('torch') else '-c constraints.txt')"); \
		$(PYTHON) -m pip install $$pin --editable $1 >&2 && \
		tee "$(ENVIRONMENT)/.lfsr-$@" < pyproject.toml > "$(ENVIRONMENT)/.lfsr-setup"; }
endef

.PHONY: help setup setup-dev track1 track2 track3 track2-check-budget bench default-weights gpu-check test test-slow

help:
	@echo "make track1 | track2 | track3  [DATA= RUN= PRESET= MODEL= MINUTES= STEPS= GPUS= CONFIG= OPTIONS=]"
	@echo "make track2-check-budget       [MODEL= OPTIONS=]"
	@echo "make bench                     [MODEL= AGAINST= DATA= OPTIONS=]"
	@echo "make setup | test | test-slow | gpu-check | default-weights"

setup:
	$(call install,.)

setup-dev:
	$(call install,".[dev]")

track1 track2 track3: track%: setup
	@$(PYTHON) -m challenge run --track $* $(RUN_OPTIONS)

track2-check-budget: setup
	@$(PYTHON) -m challenge budget $(call option,MODEL,--model) $(OPTIONS)

bench: setup
	@$(PYTHON) -m challenge bench $(call path_option,MODEL,--model) $(call path_option,AGAINST,--against) \
		$(call path_option,DATA,--data) $(OPTIONS)

default-weights: setup
	@$(PYTHON) -m challenge train --model parallax --preset quick --pretrain 1 --steps 13000 --run runs/default $(OPTIONS)
	cp runs/default/weights.safetensors models/default.safetensors

gpu-check: setup-dev
	@$(PYTHON) -m benchmarks.gpu_check $(call path_option,PEER,--peer) $(OPTIONS)

test: setup-dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	"$(ENVIRONMENT)/bin/lint-imports"
	$(PYTEST) -m "not slow"

test-slow: setup-dev
	$(PYTEST) -m slow
