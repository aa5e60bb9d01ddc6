# Steer from the last 16 frames, with a frozen ResNet-18 and every setting at its default.
name: driving
channels:
  train: {manifest: data/train.manifest}
  validation: {manifest: data/validation.manifest}
fields:
  image-ref: {type: image, shape: [120, 160, 3]}
  steering: {type: array, shape: [], dtype: float32}
  clip: {type: text}
window: {length: 16, sequence: clip}
inputs: image-ref
target: steering
model: encoder_head
model_args: {encoder: "hf://timm/resnet18.a1_in1k"}
