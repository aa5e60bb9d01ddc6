# A model that gives logits, with its own loss, a transform and an asset.
name: own
channels:
  train: {manifest: ../made/footage/frames.manifest}
fields:
  image-ref: {type: image, shape: [16, 16, 3]}
  surface: {type: class, names: [road, kerb, grass], missing: true}
  clip: {type: text}
transforms:
  - map: own.py:colour
    setup: own.py:gain
    fields: {colour: {type: array, shape: [3], dtype: float32}}
window: {length: 3, stride: 2, sequence: clip}
inputs: colour
target: surface
model: own.py:build
assets: [gain.txt]
train:
  epochs: 2
  batch_size: 2
  learning_rate: 0.05
  loss: own.py:loss
  checkpoint_steps: 7
  tensorboard: false
