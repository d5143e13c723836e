PYTHON ?= python3
VENV := .venv
UV := .uv/bin/uv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := $(VENV)/.peers

# Without DATA, a short run on simulated frames that downloads nothing.
RUN_ON = $(if $(DATA),data=folder "data.root=$(DATA)",model.pretrained=false recipe.steps=600)
BENCH_ON = $(if $(DATA),data=folder "data.root=$(DATA)",data=marine_debris $(if $(SACUP_DATA),"data.root=$(SACUP_DATA)/marine-debris"))

.PHONY: install run lint test test-slow test-slurm test-kill bench bench-gpu

install: $(INSTALLED)

# Run from /, where pyenv does not apply .python-version: uv installs on any Python, and obtains 3.14 itself.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --locked --all-extras --inexact
	touch $@

run: install
	$(BIN)/sacup train $(RUN_ON) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: install
	$(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

test-slow: install
	$(BIN)/pytest --quiet -m slow

test-slurm: install
	scripts/with_slurm.sh $(BIN)/pytest --quiet tests/cli/launchers/test_slurm.py

test-kill: install
	$(BIN)/python scripts/kill_sweep.py

# Benchmark peers, which sacup never imports. AlbumentationsX is AGPL, so it cannot be a dependency.
$(PEERS): $(INSTALLED)
	$(UV) pip install --quiet --python $(BIN)/python albumentationsx sonarlight
	touch $@

bench: $(PEERS)
	$(BIN)/python -m benchmarks.speed $(BENCH_ON) $(ARGS)

bench-gpu: $(PEERS)
	$(BIN)/pytest --quiet -k gpu
	$(BIN)/python -m benchmarks.speed $(BENCH_ON) device=cuda
	$(BIN)/python -m benchmarks.speed training $(BENCH_ON) device=cuda recipe=paper split=random augmentation=sacup augmentation.inpaint=quick
