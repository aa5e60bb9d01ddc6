FUZZ_SECONDS ?= 20

.PHONY: fuzz
fuzz: $(DEV) ## Fuzz every parser for FUZZ_SECONDS, or those named in ARGS
	$(UV) pip install --quiet --python $(VENV) atheris
	$(VENV)/bin/python -m tests.fuzz.run --seconds $(FUZZ_SECONDS) $(ARGS)
