"""An ensemble of other contenders. It has no layers, so `EnsembleLearner` declares all its options."""

from moodvane.architectures import architecture


@architecture(
    "ensemble", kind="ensemble", summary="A weighted sum of the logits of the best combination of contenders."
)
def build_ensemble() -> None:
    """Build nothing: the graph is composed of the members' graphs."""
