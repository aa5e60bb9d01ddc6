FUZZ_SECONDS ?= 20

.PHONY: fuzz
fuzz: $(DEV) ## Fuzz every parser for FUZZ_SECONDS, or those named in ARGS
	$(UV) pip install --quiet --python $(VENV) atheris
	$(VENV)/bin/python -m tests.fuzz.run --seconds $(FUZZ_SECONDS) $(ARGS)

.PHONY: fuzz-native
fuzz-native: $(DEV) ## Fuzz the C extension under ASan and UBSan, for a few minutes
	$(VENV)/bin/python -m tests.native.fuzz $(ARGS)
