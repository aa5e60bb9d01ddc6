# A price from ordinary features and a product's name. First run make_data.py.
name: words
channels:
  train: {manifest: data/train.manifest, shuffle: true}
  validation: {manifest: data/validation.manifest}
fields:
  word: {type: text}
  features: {type: array, shape: [3], dtype: float32}
  price: {type: array, shape: [1], dtype: float32}
assets: [data/vectors.txt.gz]
inputs: [word, features]
target: price
model: model.py:build
model_args: {vectors: data/vectors.txt.gz, trainable: false}
train: {epochs: 5, batch_size: 32, loss: mse, learning_rate: 0.01}
sagemaker: {instance_type: ml.m5.large}
