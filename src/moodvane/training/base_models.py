"""The trained contenders of earlier phases, from which an ensemble or a student is built."""

from dataclasses import dataclass
from pathlib import Path

from moodvane.errors import MoodvaneError
from moodvane.evaluation.training_result import TrainingResult, get_bundle_directory
from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.settings.training import Contender


@dataclass(frozen=True)
class BaseModelResult:
    """One repeat of a trained contender."""

    name: str
    bundle_directory: Path
    macro_f1: float
    parameter_count: int

    def read_bundle(self) -> Bundle:
        """Read the repeat's bundle from disk."""
        return Bundle.read(self.bundle_directory)

    def load_model(self) -> Model:
        """Load the repeat's bundle for single-threaded scoring."""
        return Model(self.read_bundle(), threads=1)


def find_base_models(contender: Contender, train_directory: Path, fold_index: int) -> list[BaseModelResult]:
    """Return the base models of `contender`, by descending validation macro-F1.

    Each is the repeat with the same fold and, if there is one, the same seed.
    """
    base_models = []
    for name in contender.base_models:
        result = TrainingResult.read(train_directory / name)
        repeats = {index: repeat for index, repeat in enumerate(result.repeats) if repeat.fold == fold_index}
        if repeats:
            index, repeat = max(repeats.items(), key=lambda item: item[1].seed == contender.seed)
            bundle_directory = get_bundle_directory(train_directory / name, index)
            base_models.append(BaseModelResult(name, bundle_directory, repeat.macro_f1, result.parameters))
    if contender.base_models and not base_models:
        raise MoodvaneError(
            f"Cannot train contender {contender.name!r} on fold {fold_index}: it is made from "
            f"{' or '.join(contender.base_models)}, which failed."
        )
    return sorted(base_models, key=lambda base_model: (-base_model.macro_f1, base_model.name))
