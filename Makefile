PYTHON ?= python3
SCALE ?= local
OUT ?= outputs/$(SCALE)
GPUS ?= 2
SHARDS ?= 1
NFE ?= 100
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/.installed
TABLES := table1 table4 table5
FIGURES := corrections pictures dc_steps stages assumptions lpips_term cost

# Recipes read DATA and OUT from the environment, so a space or a comma in them is harmless.
export OUT
ifdef DATA
export DATA
endif
export PATH := $(BIN):$(PATH)

LAUNCH_joblib := hydra/launcher=gpus hydra.launcher.n_jobs=$(GPUS)
LAUNCH_slurm := hydra/launcher=slurm
LAUNCH_submitit_local := hydra/launcher=local jobs=$(GPUS)
SWEEP_OPTIONS := $(if $(DRY),,$(if $(LAUNCHER),$(or $(LAUNCH_$(LAUNCHER)),hydra/launcher=$(LAUNCHER))))
SWEEP_OPTIONS += $(if $(filter-out 1,$(SHARDS)),shards=$(SHARDS) 'shard=range($(SHARDS))') $(ARGS)
# Each takes the sweeps' names, and is followed by overrides. One process lists all jobs of a dry run.
list_jobs = .venv/bin/python -m acdc_exp.runs.dry_sweep "$$OUT" $(wildcard $(1:%=sweeps/$(SCALE)/%_*.yaml))
run_sweep = $(if $(DRY),$(list_jobs),sweeps/run.sh $(SCALE) $(1) "$$OUT/$(1)")

.PHONY: demo install lint pytest test test-unit bench bench-gpu public prior tune data benchmark inputs tables figures $(TABLES) $(FIGURES) mmse dashboard sync

demo: $(INSTALLED)
	.venv/bin/acdc $${DATA:+'dataset.path=$${oc.env:DATA}'} $(ARGS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

test: lint pytest

# Memory that glibc keeps, and bytecode that subprocesses find, both shorten the run.
test-unit: TESTS = tests/unit
pytest test-unit: $(INSTALLED)
	OMP_NUM_THREADS=1 MALLOC_TRIM_THRESHOLD_=1000000000 MALLOC_MMAP_THRESHOLD_=500000000 PYTHONDONTWRITEBYTECODE= \
		.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(TESTS)

bench: $(INSTALLED)
	.venv/bin/python benchmarks/speed.py $${DATA:+--data "$$DATA"}
	.venv/bin/python benchmarks/ct.py
	.venv/bin/python benchmarks/quality.py $${DATA:+--data "$$DATA"}
	.venv/bin/python benchmarks/rivals.py
	.venv/bin/python benchmarks/scale.py modes

bench-gpu: $(INSTALLED)
	.venv/bin/python benchmarks/gpu.py $(ARGS)

# The presets that `nfe=$(NFE)` selects. NFE=null retunes those for each method's own step count.
tune: PRESETS = compact$(if $(filter-out null,$(NFE)),_nfe$(NFE))
tune: $(INSTALLED)
	@: "$${DATA:?set DATA to a directory of 64x64 images}"
	.venv/bin/acdc --config-dir sweeps +local=presets nfe=$(NFE) 'out=$${oc.env:OUT}/presets/$(PRESETS)' $(ARGS)
	cat "$$OUT"/presets/$(PRESETS)/*/preset.yaml > conf/tuned/$(PRESETS).yaml

public: $(INSTALLED)
	.venv/bin/python benchmarks/public.py "$${DATA:?set DATA to the directory of the test sets}" $(ARGS)

# The bundled priors' recipe for one GPU: `large` on white noise, then on every objective, and `compact` from its
# present weights with the first stage as its teacher. The same command resumes.
TRAIN = .venv/bin/acdc mode=train train=shipped dataset=folder 'dataset.path=$${oc.env:DATA}' wandb.mode=disabled \
	train.crop=128 train.graphs=true train.compile=true
FINETUNE = $(TRAIN) network=finetune prior=compact train.batch=448
prior: $(INSTALLED)
	@: "$${DATA:?set DATA to a directory of photographs}"
	$(TRAIN) network=large train.through_solver=0 train.real_noise=0 train.jpeg=0 train.batch=96 \
		train.rate=4e-3 train.final_rate=1.2e-3 train.minutes=8 'out=$${oc.env:OUT}/pretrained' $(ARGS)
	$(FINETUNE) 'prior.path=$${oc.env:OUT}/pretrained' train.rate=1.2e-3 train.minutes=8 'out=$${oc.env:OUT}/large' $(ARGS)
	$(FINETUNE) 'train.teacher=$${oc.env:OUT}/pretrained' train.distil=0.7 train.rate=2e-3 train.minutes=7 \
		'out=$${oc.env:OUT}/compact' $(ARGS)

# WEIGHTS=0 fetches only the images, which is all that `make benchmark` needs.
data: $(INSTALLED)
	.venv/bin/python -m acdc_exp.data.fetch get "$${DATA:-data}" $(if $(filter 0,$(WEIGHTS)),--images-only)

# The tasks are in order of cost, so an interrupted sweep has finished as many as possible.
benchmark: SCALE = bundled
benchmark: $(INSTALLED)
	@$(if $(DRY),,.venv/bin/python -m acdc_exp.data.fetch check "$${DATA:-data}" --images-only)
	@weights="$${DATA:-data}/GOPRO_wVAE.pth"; nonlinear=,nonlinear_blur; \
	[ -f "$$weights" ] || { nonlinear=; echo "note: skipping task=nonlinear_blur, because $$weights is missing"; }; \
	$(call run_sweep,benchmark) \
		task=gaussian_blur,sr,motion_blur,inpaint_random,inpaint_box,hdr$$nonlinear,phase_retrieval \
		dataset=ffhq,imagenet 'report.published=[acdc_tweedie,acdc_ode,daps]' report.across=dataset $(SWEEP_OPTIONS)

inputs: $(INSTALLED)
	@test -d "sweeps/$(SCALE)" || { echo "error: SCALE=$(SCALE) does not exist; choose local or paper"; exit 1; }
	$(if $(DRY),,$(if $(filter paper,$(SCALE)),.venv/bin/python -m acdc_exp.data.fetch check "$${DATA:-data}"))

pictures: SWEEP_OPTIONS := report.width=6.75 $(SWEEP_OPTIONS)
table5: SWEEP_OPTIONS := report.across=method $(SWEEP_OPTIONS)
$(TABLES) $(FIGURES): inputs
	$(call run_sweep,$@) $(SWEEP_OPTIONS)

# A failed job fails the command, but only after every other sweep has run.
ifdef DRY
tables: inputs
	@$(call list_jobs,$(TABLES)) $(SWEEP_OPTIONS)

figures: inputs
	@$(call list_jobs,$(FIGURES)) $(SWEEP_OPTIONS)
else
tables: inputs
	$(MAKE) --keep-going $(TABLES)

figures: inputs
	$(MAKE) --keep-going $(FIGURES) || failed=1; \
		.venv/bin/python -m acdc_exp.report.paper_figures "$$OUT" || failed=1; exit $${failed:-0}
endif

# DATA may hold mnist/ and ct/. Without them MNIST is downloaded, and CT runs on synthetic phantoms.
mmse: $(INSTALLED)
	.venv/bin/acdc +experiment=mmse_1d 'out=$${oc.env:OUT}/mmse_1d' $(if $(DRY),dry_run=true) $(ARGS)
	for set in mnist ct; do \
		path=; [ -n "$$DATA" ] && [ -d "$$DATA/$$set" ] && path='dataset.path=$${oc.env:DATA}/'$$set; \
		.venv/bin/acdc +experiment=mmse_$$set$(if $(filter paper,$(SCALE)),_paper) 'out=$${oc.env:OUT}/mmse_'$$set \
			$$path $(if $(DRY),dry_run=true) $(ARGS) || failed=1; \
	done; exit $${failed:-0}

dashboard: $(INSTALLED)
	.venv/bin/python -m acdc_exp.report.dashboard "$${ENTITY:?set ENTITY to your W&B user or team}" $(PROJECT)

sync: $(INSTALLED)
	find "$${FROM:-outputs}" -type d -name 'offline-run-*' -prune -exec .venv/bin/wandb sync {} +
