PYTHON ?= python3
BIN := .venv/bin
RUNS ?= runs
# More arguments for captioner-train, as in: make paper-models ARGS="--limit 500 --epochs 1"
ARGS ?=

.PHONY: run test lint real-pair paper-models starter

run: .venv/installed
	$(BIN)/python app.py --open

test: .venv/installed-dev
	$(BIN)/python -m pytest

lint: .venv/installed-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint

# The shipped decoders, moved to VGG-19 and ResNet-101. PHOTOS may name a folder of your own.
PHOTOS ?= coco-starter
baseline_encoder := timm/vgg19.tv_in1k
enhanced_encoder := timm/resnet101.tv_in1k

real-pair: $(RUNS)/real-pair/baseline/config.json $(RUNS)/real-pair/enhanced/config.json
	$(BIN)/captioner-demo --baseline $(RUNS)/real-pair/baseline --enhanced $(RUNS)/real-pair/enhanced --open

$(RUNS)/real-pair/%/config.json: | .venv/installed
	$(BIN)/captioner-train adapt --init captioner/pretrained/$* --encoder $($*_encoder) --data "$(PHOTOS)" --out $(@D) $(ARGS)

paper-models: DATA ?= coco2014
paper-models: .venv/installed
	$(BIN)/captioner-train baseline --data "$(DATA)" --out $(RUNS)/baseline $(ARGS)
	$(BIN)/captioner-train enhanced --data "$(DATA)" --out $(RUNS)/enhanced $(ARGS)
	@echo "To see them side by side:"
	@echo "  $(BIN)/captioner-demo --baseline $(RUNS)/baseline --enhanced $(RUNS)/enhanced --open"

# One shipped checkpoint, trained again: make starter MODEL=enhanced
MODEL ?= enhanced
starter: DATA ?= coco-starter
starter: .venv/installed
	$(BIN)/captioner-train $(MODEL)-starter --data "$(DATA)" --out $(RUNS)/$(MODEL)-starter --ship $(RUNS)/shipped/$(MODEL) $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	@touch $@ .venv/installed

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	@touch $@
