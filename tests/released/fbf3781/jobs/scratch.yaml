# `encoder_head` with its defaults, on a pack. Plain SGD keeps the checkpoint small.
name: scratch
channels:
  train: {packed: ../made/pack}
fields:
  image-ref: {type: image, shape: [16, 16, 3]}
  label: {type: array, shape: [2], dtype: int64}
  clip: {type: text}
window: {length: 4, sequence: clip, offset: -1, pad: true}
augment: {flip: {negate: [{label: [0]}]}, brightness: 0.2}
inputs: image-ref
target: label
model: encoder_head
model_args: {width: 4}
train:
  epochs: 2
  batch_size: 5
  run_length: 2
  optimizer: sgd
  learning_rate: 0.05
  schedule: {warmup_steps: 2, decay: cosine}
  checkpoint_steps: 7
  tensorboard: false
