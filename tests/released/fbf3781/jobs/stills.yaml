# Single images, and one target that is not in a list.
name: stills
channels:
  train: {manifest: ../made/footage/frames.manifest}
fields:
  image-ref: {type: image, shape: [16, 16, 3]}
  label: {type: array, shape: [2], dtype: int64}
inputs: image-ref
target: label
model: encoder_head
model_args: {encoder: ../made/encoder, stages: 1, width: 4}
train: {batch_size: 4, learning_rate: 0.02, tensorboard: false}
