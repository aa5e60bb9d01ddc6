# A frozen encoder under a head with three kinds of target. Step 7 is in the second epoch.
name: drive
channels:
  train: {manifest: ../made/footage/frames.manifest, mode: File}
  validation: {manifest: ../made/footage/frames.manifest}
  test: {manifest: ../made/footage/frames.manifest}
fields:
  image-ref: {type: image, shape: [16, 16, 3]}
  speed: {type: array, shape: [], dtype: float32, missing: true}
  steering: {type: array, shape: [], dtype: float32}
  surface: {type: class, names: [road, kerb, grass], missing: true}
  signs: {type: array, shape: [2], dtype: float32, multi_hot: true}
  label: {type: array, shape: [2], dtype: int64}
  clip: {type: text}
window: {length: 4, sequence: clip, offset: -1, pad: true}
inputs: [image-ref, speed]
target: [steering, surface, signs]
model: encoder_head
model_args: {encoder: ../made/encoder, stages: 2, width: 4}
train:
  epochs: 2
  batch_size: 5
  run_length: 2
  learning_rate: 0.02
  class_weight: {surface: balanced}
  loss_weights: {signs: 0.5}
  metrics: [mae, accuracy]
  checkpoint_steps: 7
  tensorboard: false
