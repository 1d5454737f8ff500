PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
TORCH := torch==2.13.0
TOKENIZERS_1 := tokenizers==1.0.1
# snakefmt looks for shfmt here.
export PATH := $(abspath $(BIN)):$(PATH)
# The tests use little of their large libraries, so these are compiled when first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slurm test-faults test-trainers lint format schema pins environment

demo: $(VENV)/runtime.done
	$(BIN)/snakemake --cores 2

test: lint $(VENV)/tokenizers-1.done
	SHARDMILL_TEST_TOKENIZERS_1=$(VENV)/tokenizers-1 $(BIN)/pytest --numprocesses auto --dist worksteal

# Starts and stops a one-node cluster, so it needs root and a machine that belongs to no cluster.
test-slurm: $(VENV)/test.done
	SHARDMILL_TEST_SLURM=1 $(BIN)/pytest tests/cluster/test_slurm.py

test-faults: $(VENV)/test.done
	SHARDMILL_TEST_KILLS=300 $(BIN)/pytest --capture no tests/test_faults.py

# In a folder of their own, since the trainers' own requirements conflict with each other.
test-trainers: $(VENV)/test.done
	$(PIP) --no-deps --upgrade --target $(VENV)/trainers --requirement envs/requirements-trainers.txt
	PYTHONPATH=$(abspath $(VENV))/trainers $(BIN)/pytest tests/test_recipes.py

lint: $(VENV)/test.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint --directory $(VENV)/lint

format: $(VENV)/test.done
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/snakefmt Snakefile workflow

schema: $(VENV)/runtime.done
	SHARDMILL_SCHEMA=1 $(BIN)/python -m shardmill.config.model > workflow/schemas/config.schema.json

$(VENV)/runtime.done: envs/requirements.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Shardmill needs Python 3.11+")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) --no-deps --requirement envs/requirements.txt
	$(PIP) --no-deps --editable .
	$(BIN)/python -m compileall -q workflow/scripts
	touch $@

# torch is installed apart, so that each platform gets its own build with what that build needs.
$(VENV)/test.done: envs/requirements-test.txt $(VENV)/runtime.done
	$(PIP) --no-compile --no-deps --requirement envs/requirements-test.txt
	$(PIP) --no-compile --no-warn-conflicts $(TORCH)
	touch $@

# transformers needs tokenizers 0.23, so the tests find 1.0 in a folder of its own.
$(VENV)/tokenizers-1.done: Makefile $(VENV)/runtime.done
	$(PIP) --no-deps --upgrade --target $(VENV)/tokenizers-1 $(TOKENIZERS_1)
	touch $@

# Needs uv. Add UPGRADE=--upgrade to move to the newest releases.
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
	--no-header $(UPGRADE)
pins:
	$(COMPILE) --output-file envs/requirements.txt
	$(COMPILE) --all-extras --group test --constraints envs/requirements.txt \
		--excludes envs/unpinned.txt --output-file envs/requirements-test.txt
	$(MAKE) environment

# Snakemake builds from a copy of this one file, so it cannot refer to requirements.txt.
environment:
	sed '/- pip:/q' envs/shardmill.yaml > envs/shardmill.new
	sed 's/^/      - /' envs/requirements.txt >> envs/shardmill.new
	mv envs/shardmill.new envs/shardmill.yaml
