PYTHON ?= python3
BIN := .venv/bin

export AWS_EC2_METADATA_DISABLED := true
export DO_NOT_TRACK := 1
export ORT_DISABLE_TELEMETRY := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/build/minio/bin

.PHONY: demo test lint docs lowest

demo: .venv/installed
	$(BIN)/python flows/demo.py build/demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 10

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build

lowest: .venv/installed
	PYTHON=$(PYTHON) .ci/lowest build/lowest

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable '.[dev,demo,docs]'
	@$(BIN)/python -c 'import lightgbm' || { echo "LightGBM needs an OpenMP runtime:" \
		"apt-get install libgomp1, dnf install libgomp or brew install libomp" >&2; exit 1; }
	touch $@
