# The recipe of the built-in market model: a small encoder with int8 weights.
contenders:
  encoder: {options: {int8_weights: true, max_pieces: 3000000}, train: {balance: 0}}
preprocess:
  split: {validation: 0.04, test: 0.04}
