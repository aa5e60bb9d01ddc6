# The most accurate job that we have found. It trains on every recording but the test set.
name: driving-best
channels:
  train: {manifest: data/all.manifest}
fields:
  # The walls and the floor before them, without the onlookers above.
  image-ref: {type: image, shape: [64, 160, 3], crop: [12, 0, 64, 160]}
  steering: {type: array, shape: [], dtype: float32}
  clip: {type: text}
window: {length: 16, sequence: clip, pad: true}
augment: {brightness: 0.3, contrast: 0.2, colour: 0.3}
inputs: image-ref
target: steering
model: encoder_head
model_args: {encoder: "hf://timm/resnet18.a1_in1k", stages: 3}
train:
  epochs: 5
  cache_views: 3
  schedule: {decay: cosine}
