# The keys that this release added. It is never run.
name: everything
channels:
  train: {manifest: s3://footage/train.manifest, mode: FastFile}
  test: {packed: s3://footage/test}
fields:
  image-ref: {type: image, shape: [16, 16, 3], crop: [0, 2, 32, 32], resize: true}
  depth-ref: {type: image, shape: [16, 16, 1], dtype: uint16}
  pose: {type: array, shape: [2, 3], dtype: float32, missing: true, axes: [1, 0]}
  turn: {type: class, names: [left, right, "007"], missing: true}
  weight: {type: array, shape: [], dtype: float32}
  clip: {type: text}
window: {length: 4, sequence: clip, offset: 2, pad: true}
augment:
  flip: {negate: [{pose: [0, 2]}], swap: [{turn: [left, right]}], keep: [weight]}
  crop: 0.9
  rotate: 3
  brightness: 0.1
  contrast: 0.2
  colour: 0.3
  function: own.py:colour
  fields: {depth-ref: mask}
inputs: [image-ref, depth-ref]
target: [pose, turn]
model: encoder_head
model_args: {encoder: "hf://timm/resnet18.a1_in1k@main", frozen: 3, head: gru}
train:
  loss: {pose: huber, turn: own.py:loss}
  loss_weights: {turn: 0.5}
  metrics: {pose: [mae], turn: [accuracy]}
  class_weight: {turn: {left: 5}}
  sample_weight: weight
  optimizer: {name: adamw, weight_decay: 1e-2}
  schedule: {warmup_steps: 10, decay: cosine, decay_steps: 100}
  cache: frames
  cache_views: 2
  init_from: s3://footage/model.tar.gz
