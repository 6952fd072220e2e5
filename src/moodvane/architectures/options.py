"""Constrained types for architecture options, which are validated before training starts."""

from typing import Annotated, Literal

from pydantic import Field

Size = Annotated[int, Field(gt=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Widths = Annotated[tuple[Size, ...], Field(min_length=1)]
Cell = Literal["rnn", "gru", "lstm"]
Activation = Literal["relu", "tanh", "sigmoid", "softmax", "linear"]

DROPOUT_RANGE = {"low": 0.1, "high": 0.6}
BALANCE_RANGE = {"low": 0.0, "high": 1.0}
