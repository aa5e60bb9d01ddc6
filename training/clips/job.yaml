# Does the wandering disc grow or shrink? First run make_data.py.
name: clips
channels:
  train: {manifest: data/train.manifest, shuffle: true}
  validation: {manifest: data/validation.manifest}
fields:
  video-ref: {type: video, frames: 25, size: [96, 128], sampling: random}
  grows: {type: array, shape: [1], dtype: float32}
transforms:
  - map: crop.py:crop
    setup: crop.py:open_detector
    fields:
      crops: {type: array, shape: [25, 32, 32, 3], dtype: uint8}
assets: [detector.onnx]
inputs: crops
target: grows
model: model.py:build
train:
  epochs: 5
  batch_size: 4
  shuffle: 32
  loss: binary_crossentropy
  metrics: [binary_accuracy]
  learning_rate: 0.003
sagemaker: {instance_type: ml.g5.xlarge}
