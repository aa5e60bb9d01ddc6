TORCH_IMAGE ?= pipemode:torch

.PHONY: image-torch
image-torch: ## Build the PyTorch image, pipemode:torch; TORCH_BACKEND=cpu or TORCH_WHEEL=URL picks another build
	$(BUILD) --file container/torch.Dockerfile --tag $(TORCH_IMAGE) \
		$(if $(TORCH_BACKEND),--build-arg 'TORCH_BACKEND=$(TORCH_BACKEND)') \
		$(if $(TORCH_WHEEL),--build-arg 'TORCH=$(TORCH_WHEEL)') .
