# The channel that `pipemode serve` feeds to fit.py. `pipemode run` can train on it too.
name: fit
channels:
  train: {manifest: data/fit.manifest}
fields:
  image-ref: {type: image, shape: [512, 512, 1]}
  label: {type: array, shape: [3], dtype: int64}
window: {length: 16}
inputs: image-ref
target: label
model: encoder_head
