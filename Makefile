PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.installed
DEMO_READY := .venv/.installed-for-demo
EXTRAS := export,aws,postgres,dev

SPEED := start_up push round_share host_round export_cached export_llm export_time parse_log app_build dry_run page
ACCURACY := coverage verdicts host_verdicts timer_agreement overhead_agreement reorder cores detection \
	false_alarms shapes history_scale rack bisect quality recipes tune llama_bench_agreement energy

# Run every benchmark of a list, and fail at the end if any missed its target.
each = missed=; for name in $(1); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || missed="$$missed $$name"; \
	done; [ -z "$$missed" ] || { echo "Missed or failed:$$missed"; exit 1; }

.PHONY: demo test quick lint docs bench accuracy soak setup

demo: $(DEMO_READY)
	$(BIN)/pocketbench run tiny-llama mv2 --max-time 10

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

quick: $(READY)
	$(BIN)/python -m pytest -n 2 -m "not slow and not lab"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m tests.reference

bench: $(READY)
	@$(call each,$(SPEED))

accuracy: $(READY)
	@$(call each,$(ACCURACY))

soak: $(READY)
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/export -k core_ml
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/export/test_families.py
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/platforms/ios/test_ios_weights.py
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/export -k "failures_name or deep_models"
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/export/test_pretrained.py -k "real_models or exporting_whisper"
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/test_lowest_versions.py
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/export/test_chat.py -k real_template
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/npu/test_on_phones.py
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/quality -k hub_model
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/media -k spectrogram
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/tuning -k end_to_end
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/energy/test_on_devices.py
	POCKETBENCH_LONG_TESTS=1 $(BIN)/python -m pytest tests/farm -k twenty_nights
	POCKETBENCH_FAULT_CASES=210 $(BIN)/python -m pytest -n 2 tests/test_faults.py
	$(BIN)/python -m benchmarks.soak

setup: $(READY)

# uv installs torch several times faster than pip, but reads none of pip's settings.
# On Linux, set UV_TORCH_BACKEND=cpu to spare 4 GB of CUDA libraries. That needs access to PyTorch's own index.
define install
	test -d .venv || $(PYTHON) -m venv .venv
	($(BIN)/python -m pip install -q uv && $(BIN)/python -m uv pip install -q $(2) -e ".[$(1)]") \
		|| $(BIN)/python -m pip install -e ".[$(1)]"
endef

$(READY): pyproject.toml
	$(call install,$(EXTRAS),--compile-bytecode)
	touch $@ $(DEMO_READY)

# The demo imports a small part of what is installed, so it is quicker to let Python compile that as it goes.
$(DEMO_READY): pyproject.toml
	$(call install,export)
	touch $@
