"""Blocks that transform one feature vector per post."""

from keras import constraints, layers, regularizers

from moodvane.architectures.nn.sequence import Tensor


def dense(vector: Tensor, units: int, activation: str = "relu", l2: float = 0, max_norm: float = 0) -> Tensor:
    """Apply a dense layer, with an optional L2 penalty and max-norm constraint on its kernel."""
    return layers.Dense(
        units,
        activation,
        kernel_regularizer=regularizers.L2(l2) if l2 else None,
        kernel_constraint=constraints.MaxNorm(max_norm) if max_norm else None,
    )(vector)


def dropout(vector: Tensor, rate: float) -> Tensor:
    """Apply dropout with probability `rate` during training."""
    return layers.Dropout(rate)(vector)


def normalised_head(vector: Tensor, units: int, rate: float = 0.2) -> Tensor:
    """Apply the two batch-normalized hidden layers that end ABCDM and ACR-SA."""
    # With Keras' default momentum of 0.99, the moving statistics lag when an epoch has a few dozen steps.
    vector = dropout(dense(layers.BatchNormalization(momentum=0.9)(vector), units), rate)
    return dense(dropout(layers.BatchNormalization(momentum=0.9)(vector), rate), max(1, units // 2))
