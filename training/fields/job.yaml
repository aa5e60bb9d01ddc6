# From a map of permittivity to the electric fields in it. First run make_data.py.
name: fields
channels:
  train: {files: data/train, shuffle: true}
  validation: {files: data/validation}
fields:
  simulation:
    type: hdf5
    fields:                                   # The files hold float64; these are the casts.
      epsilon: {shape: [128, 128, 1], dtype: float32}
      field: {shape: [128, 128, 6], dtype: float32}
inputs: epsilon
target: field
model: autoencoder
train: {epochs: 5, batch_size: 4, shuffle: 64, loss: mse, optimizer: adam, tensorboard: true}
sagemaker: {instance_type: ml.g5.xlarge}
