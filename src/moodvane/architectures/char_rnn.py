"""The twenty character networks of Nistor et al. 2021, as presets of one function."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import Size

Encoding = Literal["one-hot", "integer", "subunit"]

_UNITS_BY_DEPTH = {1: [32, 64, 256], 2: [32, 64, 128], 3: [32, 64, 128], 4: [32, 64], 5: [64], 8: [64]}
_PRESETS: list[dict[str, Any]] = [
    {},
    {"encoding": "subunit"},
    {"encoding": "integer"},
    {"cell": "lstm"},
    *({"depth": depth, "units": units} for depth, sizes in _UNITS_BY_DEPTH.items() for units in sizes),
    {"cell": "lstmn"},
    {"cell": "lstm", "attention": True},
    {"cell": "lstm", "attention": True, "both_ways": True},
]


def build_char_rnn(
    text: nn.Text,
    *,
    encoding: Encoding = "one-hot",
    cell: Literal["gru", "lstm", "lstmn"] = "gru",
    depth: Size = 1,
    units: Size = 128,
    attention: bool = False,
    both_ways: bool = False,
    span: Size = 40,
) -> nn.Tensor:
    """A stack of recurrent layers over characters, with optional attention."""

    def apply_rnn(steps: nn.Steps) -> nn.Steps:
        return nn.recur_with_tape(steps, units, span) if cell == "lstmn" else nn.recur(steps, cell, units)

    directions = [text.look_up(build_encoding_matrix(len(text.vectors), encoding), trainable=False)]
    if both_ways:
        directions.append(nn.reverse(directions[0]))
    for _ in range(depth):
        directions = [apply_rnn(steps) for steps in directions]
    if attention:
        return nn.attend(nn.join_steps([directions[0], *map(nn.reverse, directions[1:])]), "linear")
    return nn.join(map(nn.last_step, directions))


def build_encoding_matrix(vocabulary_size: int, encoding: Encoding) -> NDArray[np.floating]:
    """Return the input vector of each token id.

    Alphabet indices start at 0, and the unknown symbol has the last one.
    """
    symbol_count = vocabulary_size - 1
    alphabet_indices = np.concatenate([[0, symbol_count - 1], np.arange(symbol_count - 1)])
    if encoding == "one-hot":
        return np.eye(symbol_count)[alphabet_indices]
    return alphabet_indices[:, None] / (symbol_count if encoding == "subunit" else 1)


for _number, _preset in enumerate(_PRESETS, start=1):
    _overrides = ", ".join(f"{option} {value}" for option, value in _preset.items()).replace(" True", "")
    architecture(
        f"char-rnn-{_number:02}",
        paper="Nistor et al. 2021",
        summary=f"As char-rnn-01, with {_overrides}."
        if _preset
        else "One GRU of 128 units on one-hot characters.",
        preset=_preset,
        recipe="characters",
        embed={"method": "random", "dimensions": 1, "min_count": 5, "max_words": 512},
        train={"batch_size": 32, "word_dropout": 0},
    )(build_char_rnn)
