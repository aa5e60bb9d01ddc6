# The most accurate job that we have found. It trains on every recording but the test set.
# A few thousand frames are soon learnt by heart, so it takes them small, singly and augmented.
name: driving-best
channels:
  train: {manifest: data/all.manifest}
fields:
  image-ref: {type: image, shape: [30, 40, 3], resize: true}
  steering: {type: array, shape: [], dtype: float32}
augment: {crop: 0.85, rotate: 3, brightness: 0.3, contrast: 0.2, colour: 0.3}
inputs: image-ref
target: steering
model: encoder_head
train:
  epochs: 24
  learning_rate: 0.002
  schedule: {decay: cosine}
  shuffle: 4096
  cache: frames
