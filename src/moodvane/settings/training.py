"""Settings of the tune and train stages, and of contenders."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from moodvane.settings.base import Section
from moodvane.settings.text import EmbedSettings, RecipeName

ContenderName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=80)]


class TrainSettings(Section):
    """The `train` section."""

    max_epochs: PositiveInt = 12
    """Maximum number of training epochs."""
    min_steps: PositiveInt = 40
    """Minimum number of steps per epoch. A small training split is repeated to reach it."""
    patience: PositiveInt = 2
    """Early stopping: number of epochs without improvement in `monitor` or the validation loss."""
    monitor: Literal["macro_f1", "accuracy", "loss"] = "macro_f1"
    """Validation metric that selects the best epoch."""
    batch_size: PositiveInt = 50
    """Number of posts per training step."""
    optimizer: Literal["adam", "adamax", "rmsprop", "sgd"] = "adam"
    """Optimizer of the layers. Embedding matrices always use sparse Adam."""
    learning_rate: PositiveFloat = 1e-3
    """Learning rate of the optimizer."""
    schedule: Literal["constant", "cosine"] = "constant"
    """Learning rate schedule. `cosine` warms up over the first 10% of `max_epochs`, then decays to 0."""
    balance: float = Field(0.5, ge=0, le=1)
    """Class weights are `frequency ** -balance`: 0 is the unweighted loss, 1 balances the classes."""
    averaging: bool = True
    """Validate and keep a moving average of the layers' weights over about the last epoch."""
    word_dropout: float = Field(0.1, ge=0, lt=1)
    """Fraction of tokens replaced with the unknown token during training."""
    thaw: bool = True
    """Unfreeze a network's only embedding matrix where its paper freezes it, unless it is pretrained."""
    max_length: PositiveInt | None = None
    """Maximum number of tokens per post. Unset: the 99th percentile of the training posts, capped."""
    projection: PositiveInt | None = None
    """Output size of a linear projection after the embedding matrix."""
    seeds: PositiveInt = 1
    """Number of training runs per contender, with consecutive seeds starting at `seed`."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` uses a GPU if one is available; `gpu` fails without one."""
    mixed_precision: bool = True
    """Train in bfloat16 if the device supports it; on a CPU, only `encoder`. Bundles use float32."""


class Range(Section):
    """A numeric axis of a search space. It is an integer axis if both bounds are integers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(
                "`low` must be less than `high`, and positive with `log`. "
                f"Received low={self.low}, high={self.high}, log={self.log}"
            )
        return self


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]


class TuneSettings(Section):
    """The `tune` section."""

    method: Literal["bayesian", "grid"] = "bayesian"
    """Bayesian optimization with a Gaussian process, or grid search in seeded random order."""
    trials: int = Field(4, ge=0)
    """Number of trials per tuned contender. The first uses the untuned settings; 0 disables tuning."""
    max_posts: PositiveInt = 20_000
    """Maximum number of training posts per trial."""


class ContenderSettings(Section):
    """One entry of the `contenders` section."""

    architecture: str | None = None
    """An id from `moodvane architectures`. Unset: the contender's name."""
    recipe: RecipeName | None = None
    """Text recipe of this contender."""
    embed: dict[str, Any] = {}
    """Overrides of the `embed` section."""
    train: dict[str, Any] = {}
    """Overrides of the `train` section."""
    options: dict[str, Any] = {}
    """Keyword arguments of the architecture, such as `units`."""
    tune: bool = False
    """Whether to run a hyperparameter search."""
    space: Space | None = None
    """Options or `train` keys to search, each a list or `{low, high, log}`. Unset: the default space."""


class EmbeddingJob(Section):
    """One embedding matrix for the embed stage to build. Contenders with equal settings share it."""

    name: str
    recipe: RecipeName
    embed: EmbedSettings
    seed: int
    fold: int


class Contender(Section):
    """A contender with all defaults resolved: the complete input of the tune and train stages."""

    name: ContenderName
    architecture: str
    recipe: RecipeName
    embed: EmbedSettings | None
    """None if its learner does not require embeddings from the embed stage."""
    train: TrainSettings
    options: dict[str, Any]
    tune: TuneSettings | None
    space: Space
    seed: int
    folds: int
    phase: int = Field(0, serialization_alias="wave")
    """The training phase. The train stage finishes each phase before it starts the next."""
    base_models: tuple[str, ...] = Field((), serialization_alias="sources")
    """The names of its candidate base models, which are contenders of earlier phases."""

    def get_embedding_job(self, fold: int = 0) -> EmbeddingJob:
        """Return the job that builds this contender's embedding matrix for the fold with index `fold`."""
        if self.embed is None:
            raise ValueError(f"Contender {self.name!r} does not use an embedding matrix (embed=None).")
        fingerprint = hashlib.sha256(f"{self.embed.model_dump_json()} {fold}".encode()).hexdigest()[:8]
        name = f"{self.recipe}.{self.embed.method}-{self.embed.dimensions}.{fingerprint}"
        return EmbeddingJob(name=name, recipe=self.recipe, embed=self.embed, seed=self.seed, fold=fold)

    def apply_hyperparameters(self, values: Mapping[str, Any]) -> Contender:
        """Return a copy with `values` applied, each to the `train` key or else the option of its name."""
        train_values = {name: value for name, value in values.items() if name in TrainSettings.model_fields}
        options = {name: value for name, value in values.items() if name not in train_values}
        train = TrainSettings.model_validate(dict(self.train) | train_values)
        return self.model_copy(update={"train": train, "options": self.options | options})

    def dump_settings(self) -> dict[str, Any]:
        """Return the settings that determine the model, without those of the search and the schedule."""
        return self.model_dump(
            mode="json", exclude={"tune", "space", "phase", "base_models"}, exclude_none=True
        )
