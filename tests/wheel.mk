# pipemode as users install it: a wheel, with no pins, on the oldest and the newest Python.
WHEEL_ENVS := $(ENVS)/wheel-3.10 $(ENVS)/wheel-3.13

.PHONY: wheel-envs $(WHEEL_ENVS)
wheel-envs: $(WHEEL_ENVS) ## Install the wheel with the newest libraries, for the test that uses it

$(WHEEL_ENVS): $(ENVS)/wheel-%: | $(UV)
	$(UV) venv --quiet --clear --python $(call python,$*) $@
	$(UV) build --quiet --wheel --python $@ --out-dir $@/dist
	UV_COMPILE_BYTECODE=0 $(UV) pip install --quiet --python $@ "$$(echo $@/dist/*.whl)[cpu]"
