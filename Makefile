PYTHON ?= python3
BIN := .venv/bin
RUNS ?= runs
# More arguments for captioner-train, as in: make paper-models ARGS="--limit 500 --epochs 1"
ARGS ?=

# A build of PyTorch other than PyPI's, such as cpu or cu130
TORCH ?=

.PHONY: run test lint class device-check pair real-pair paper-models starter

# The first folder that pair has finished, or else real-pair, and the flags that open it.
PAIR ?= $(RUNS)/pair $(wildcard $(RUNS)/*)
holding = $(firstword $(foreach run,$(PAIR),$(if $(word $(words $(1)),$(wildcard $(addprefix $(run)/,$(1)))),$(run))))
compared = $(call holding,report.html left right)
real = $(call holding,baseline/config.json enhanced/config.json)
own = $(if $(compared),--baseline $(compared)/left --enhanced $(compared)/right,$(if $(real),--real-pair $(real)))

run: .venv/installed
	$(if $(own),@echo "Opening your own pair in $(or $(compared),$(real)). For the shipped models: make run PAIR=")
	$(BIN)/python app.py --open $(own)

# The tests' models are too small to use a second thread, so each core gets a process.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint

# The students' copy of the lab, from the one with the solutions.
class: .venv/installed-dev
	$(BIN)/jupyter-nbconvert docs/class-solutions.ipynb --to notebook --output class --Exporter.preprocessors nbgrader.preprocessors.ClearSolutions

device-check: .venv/installed
	$(BIN)/captioner-train device-check $(ARGS)

pair: .venv/installed
	$(BIN)/captioner-train pair --out $(RUNS)/pair $(ARGS)

# baseline and enhanced, trained on VGG-19 and ResNet-101. PHOTOS may name a folder of your own.
PHOTOS ?= coco-starter
baseline_encoder := timm/vgg19.tv_in1k
enhanced_encoder := timm/resnet101.tv_in1k

real-pair: .venv/installed
	$(BIN)/captioner-train real-pair --left $(baseline_encoder) --right $(enhanced_encoder) --data "$(PHOTOS)" --out $(RUNS)/real-pair $(ARGS)
	$(BIN)/captioner-demo --real-pair $(RUNS)/real-pair --open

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

install_torch = $(if $(TORCH),$(BIN)/pip install torch torchvision --index-url https://download.pytorch.org/whl/$(TORCH))

.venv/installed: pyproject.toml | $(BIN)/pip
	$(install_torch)
	$(BIN)/pip install -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(install_torch)
	$(BIN)/pip install -e ".[dev]"
	@touch $@ .venv/installed

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	@touch $@
