"""The CNN-BiLSTM for Turkish COVID-19 tweets of Kabakus 2022, and its four ablations."""

from __future__ import annotations

from moodvane.architectures import architecture, nn
from moodvane.architectures.options import DROPOUT_RANGE, Activation, Rate, Size
from moodvane.errors import SettingsError

_ABLATIONS = {
    "batchnorm": ("with batch normalisation after each pool", {"batch_norm": True}),
    "deeper": ("with a third BiLSTM", {"depth": 3}),
    "wider": ("with 20 recurrent units", {"units": 20}),
    "no-dense": ("without its hidden layer", {"hidden": None}),
}
_METADATA = {
    "paper": "Kabakus 2022",
    "fixed_length": True,
    "embed": {"method": "random", "dimensions": 64},
    "space": {"dropout": DROPOUT_RANGE},
}


@architecture("cnn-bilstm", **_METADATA)
def build_cnn_bilstm(
    text: nn.Text,
    *,
    filters: Size = 64,
    width: Size = 3,
    activation: Activation = "relu",
    batch_norm: bool = False,
    units: Size = 10,
    depth: Size = 2,
    hidden: Size | None = 32,
    dropout: Rate = 0.6,
) -> nn.Tensor:
    """Two pooled convolutions and two small BiLSTMs, with no mask."""
    min_length = 3 * width + 1
    if text.featurizer.max_length < min_length:
        raise SettingsError(
            f"cnn-bilstm requires a `train.max_length` of {min_length} or more, "
            f"received {text.featurizer.max_length}."
        )
    values = text.embed().values
    for _ in range(2):
        values = nn.layers.MaxPooling1D(2)(nn.layers.Conv1D(filters, width, activation=activation)(values))
        if batch_norm:
            values = nn.layers.BatchNormalization(momentum=0.9)(values)
    steps = nn.create_unmasked_steps(values)
    for _ in range(depth):
        steps = nn.recur_both_ways(steps, "lstm", units).through(nn.layers.Dropout(dropout))
    vector = nn.layers.Flatten()(steps.values)
    return nn.dropout(nn.dense(vector, hidden, activation), dropout) if hidden else vector


for _name, (_description, _preset) in _ABLATIONS.items():
    architecture(f"cnn-bilstm-{_name}", summary=f"CNN-BiLSTM {_description}.", preset=_preset, **_METADATA)(
        build_cnn_bilstm
    )
