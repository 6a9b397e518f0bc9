PYTHON ?= python3
BIN := .venv/bin
DEMO_SNAKEMAKE := $(BIN)/snakemake --cores 8 --quiet rules host reason --configfile demo/config.yaml --

.PHONY: demo demo-context demo-slurm test lint bench soak accuracy

demo: .venv/ready data/demo/videos.csv
	$(DEMO_SNAKEMAKE) results/demo/table1.csv results/demo/report.html
	$(BIN)/vadflow scan data/demo/videos --out results/demo-scan
	@echo; cat results/demo/table1.md
	@echo; echo "The videos are synthetic. The report is results/demo/report.html."
	@echo "To review the detected events, run: $(BIN)/vadflow review results/demo-scan"

demo-context: .venv/ready data/demo/videos.csv
	$(DEMO_SNAKEMAKE) results/demo/context_table1.csv
	@echo; cat results/demo/context_table1.md

demo-slurm: demo
	PATH="$(CURDIR)/$(BIN):$$PATH" bash demo/slurm.sh

# One single-threaded process per core. Each file stays in one process, to share its fixtures.
test: .venv/ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest \
		--numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakemake --lint

bench: .venv/ready
	$(BIN)/python -m benchmarks $(ONLY)

soak: .venv/ready
	$(BIN)/python -m benchmarks.soak $(if $(DAYS),--days $(DAYS))

accuracy: .venv/ready data/demo/videos.csv
	$(BIN)/python -m benchmarks.accuracy $(or $(DATA),data) --demo data/demo --skip-quiet

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[cluster,dev]"
	touch $@

data/demo/videos.csv: demo/render.py | .venv/ready
	$(BIN)/python demo/render.py data/demo
