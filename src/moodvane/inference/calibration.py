"""The mapping from a graph's logits to calibrated logits. Bundles store its parameters, so it is frozen."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MAX_MARGIN_FRACTION = 0.9


def calibrate_logits(
    logits: NDArray[np.floating], temperature: float, bias: Sequence[float] | NDArray[np.floating] = ()
) -> NDArray[np.float64]:
    """Divide `logits` by `temperature` and add a `bias` per class, without changing any row's argmax.

    Class weights move the decision boundary towards frequent classes, which raises macro-F1, but they also
    inflate the probabilities of rare classes. The bias undoes the latter. It is scaled down for a row near
    the boundary, so that it takes at most 90% of the margin between the two highest logits.
    """
    scaled_logits = logits.astype(np.float64) / temperature
    if not len(bias) or not (bias_range := np.ptp(bias)):
        return scaled_logits
    margins = np.diff(np.sort(scaled_logits, axis=1)[:, -2:], axis=1)
    return scaled_logits + np.minimum(1, _MAX_MARGIN_FRACTION * margins / bias_range) * np.asarray(bias)
