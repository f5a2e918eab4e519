# Every target first builds .venv if it is missing.
PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin
# The versions to install; TESTED= takes the newest.
TESTED ?= .ci/constraints.txt

on = $(filter-out 0 no false off,$(1))
OPTIONS = --profile $(PROFILE) $(if $(DATA),--data "$(DATA)") $(if $(OUT),--out "$(OUT)") \
	$(if $(SCHEDULER),--scheduler "$(SCHEDULER)") $(if $(call on,$(DRY_RUN)),--dry-run) \
	$(if $(METHODS),--method "$(METHODS)") $(if $(DATASETS),--dataset "$(DATASETS)") \
	$(if $(SPLITS),--splits "$(SPLITS)")
TABLES := table1 table2 table3 table4 table5 table6
# Only the tables need nothing but the core, so each extra is installed when first used.
CORE := .venv/has-core$(if $(SCHEDULER), .venv/has-dask)
BENCH_PYTHON = $(if $(DATA),REPRO_DATA="$(DATA)") $(BIN)/python
BENCH_OPTIONS = -q tests/benchmarks --benchmark-columns=min,median,rounds \
	$(if $(call on,$(LONG)),--long) $(if $(ONLY),-k "$(ONLY)")

.PHONY: help setup test lint docs bench bench-against bench-check data figure1 kcr theory identity euclidean report all $(TABLES)
.PRECIOUS: .venv/has-%
.NOTPARALLEL:

help:
	@echo "make table1 ... table6 | figure1 | kcr | theory | identity | euclidean | report | all"
	@echo "     [PROFILE=quick|full|paper] [DATA=folder] [OUT=folder] [SCHEDULER=address] [DRY_RUN=1]"
	@echo "     [METHODS=name,...] [DATASETS=name,...] [SPLITS=count]"
	@echo "make data | setup | test | lint | docs"
	@echo "make bench | bench-check [AGAINST=revision]   [LONG=1] [ONLY=name] [DATA=folder]"

# pip arrives last, so an attempt that failed is made again, perhaps with another PYTHON.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orthokern needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	@rm -f $(BIN)/python*
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml $(TESTED) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet $(TESTED:%=--constraint %) \
		--editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@

# metric-learn needs an older scikit-learn, so it is timed from an environment of its own.
.venv-metric-learn/ready:
	$(PYTHON) -m venv --clear .venv-metric-learn
	.venv-metric-learn/bin/python -m pip install --quiet metric-learn==0.7.0 "scikit-learn<1.6"
	@touch $@

setup: .venv/has-dev

test: .venv/has-dev
	$(BIN)/python -m pytest -q

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env \
		--doctree-dir docs/_build/doctrees docs docs/_build/html

bench: .venv/has-bench .venv-metric-learn/ready
	$(BENCH_PYTHON) -m pytest $(BENCH_OPTIONS)

bench-against: .venv/has-bench .venv-metric-learn/ready
	$(BENCH_PYTHON) -m tests.benchmarks.ratios measure "$(AGAINST)" $(BENCH_OPTIONS)

bench-check: $(if $(AGAINST),bench-against) bench
	$(BIN)/python -m tests.benchmarks.ratios check $(if $(AGAINST),--against)

data: .venv/has-images
	@status=0; for step in "fetch --all" "features cars" "features birds"; do \
		$(BIN)/repro data $$step $(if $(DATA),--data "$(DATA)") || status=1; done; exit $$status

$(TABLES): table%: $(CORE)
	@$(BIN)/repro table $* $(OPTIONS)

figure1: $(CORE)
	@$(BIN)/repro figure 1 $(OPTIONS)

kcr theory identity euclidean report all: $(CORE)
	@$(BIN)/repro $@ $(OPTIONS)
