IMAGE ?= pipemode:cpu
GPU_IMAGE ?= pipemode:gpu
JOB ?= training/windows/job.yaml
PUSH_IMAGE ?= $(GPU_IMAGE)
# The host's network lets the build use a proxy or package cache on localhost.
BUILD_FLAGS ?= --network host
BUILD = docker build $(BUILD_FLAGS) $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE))

.PHONY: image image-gpu check-gpu-image pins docker-run push submit job-data

image: ## Build the CPU image, pipemode:cpu
	$(BUILD) --tag $(IMAGE) .

image-gpu: ## Build the GPU image, pipemode:gpu
	$(BUILD) --platform linux/amd64 --build-arg FLAVOR=gpu --tag $(GPU_IMAGE) .

check-gpu-image: image-gpu ## Check that the GPU image's CUDA libraries load; needs no GPU
	docker run --rm -i --network none --entrypoint python $(GPU_IMAGE) - < container/check_cuda.py

pins: $(DEV) ## Bring the image's pins in line with pyproject.toml; ARGS=--upgrade renews them all
	for flavor in cpu gpu; do \
		$(UV) pip compile --quiet --universal --python-version 3.11 --no-annotate $(ARGS) \
			--custom-compile-command 'make pins' --output-file container/requirements-$$flavor.txt \
			--extra $$flavor --extra hdf5 --extra video --extra onnx --extra opencv \
			pyproject.toml container/requirements-script.txt || exit; \
	done

# The example jobs come with a script that makes their data.
job-data: $(INSTALLED)
	@folder=$$(dirname '$(JOB)'); \
	if [ -f "$$folder/make_data.py" ] && [ ! -e "$$folder/data" ]; then \
		cd "$$folder" && $(abspath $(VENV))/bin/python make_data.py; \
	fi

docker-run: image job-data ## Train JOB in the CPU image, through real FIFOs
	$(PIPEMODE) run '$(JOB)' --on docker --image $(IMAGE) --out $(OUT)/docker $(ARGS)

push: $(INSTALLED) ## Push PUSH_IMAGE (pipemode:gpu unless set) to your account's ECR
	$(PIPEMODE) push $(PUSH_IMAGE) $(ARGS)

submit: job-data ## Train JOB on SageMaker; ARGS=--dry-run prints the request
	$(PIPEMODE) run '$(JOB)' --on sagemaker --out $(OUT)/sagemaker $(ARGS)
