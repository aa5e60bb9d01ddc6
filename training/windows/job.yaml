# Tell how the camera moves from the last 16 frames: right, down and roll, each from -3 to 3.
name: windows
channels:
  train: {manifest: data/train.manifest}
  validation: {tfrecords: data/validation}
fields:
  image-ref: {type: image, shape: [512, 512, 1]}
  label: {type: array, shape: [3], dtype: int64}
  clip: {type: text}
window: {length: 16, shift: 1, sequence: clip}
inputs: image-ref
target: label
model: encoder_head
train:
  epochs: 3
  batch_size: 32
  seed: 0
  loss: mse
  metrics: [accuracy]
  learning_rate: 0.003
  learning_rate_decay: 0.7
sagemaker: {instance_type: ml.g5.xlarge, instance_count: 1, spot: true}
