# `image_cnn`, whose layers must stay as they are. Step 7 is in the second epoch.
name: superseded
channels:
  train: {manifest: ../made/footage/frames.manifest}
fields:
  image-ref: {type: image, shape: [16, 16, 3]}
  surface: {type: class, names: [road, kerb, grass], missing: true}
inputs: image-ref
target: surface
model: image_cnn
model_args: {width: 2}
train: {epochs: 2, batch_size: 5, optimizer: sgd, checkpoint_steps: 7, tensorboard: false}
