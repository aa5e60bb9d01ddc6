# The two SageMaker SDKs share one import name, so each needs an environment of its own.
SDK_v2 := sagemaker==2.257.7
SDK_v3 := sagemaker==3.27.0

.PHONY: sdk-envs
sdk-envs: $(ENVS)/sdk-v2/.ready $(ENVS)/sdk-v3/.ready ## Install both SageMaker SDKs, for the tests that use them

$(ENVS)/sdk-%/.ready: tests/sdks.mk pyproject.toml | $(DEV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --editable '.[docker]' '$(SDK_$*)'
	touch $@
