"""The schema of `leaderboard.json`."""

from pathlib import Path
from statistics import stdev
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from moodvane.architectures.registry import Architecture, list_architectures
from moodvane.errors import MoodvaneError
from moodvane.evaluation.significance import Difference
from moodvane.evaluation.slices import BundleScores
from moodvane.evaluation.training_result import TrainingResult
from moodvane.settings.evaluation import SpeedLimits

Metrics = dict[str, float | None]


class Speed(BaseModel):
    """Batch throughput and median single-post latency."""

    posts_per_second: float
    latency_ms: float

    def describe_violation(self, limits: SpeedLimits) -> str | None:
        """Describe the violated limit as a sentence predicate, or return None if `limits` are met."""
        min_throughput, max_latency = limits.min_posts_per_second, limits.max_latency_ms
        if min_throughput and self.posts_per_second < min_throughput:
            return f"scores {self.posts_per_second:,.0f} posts/s, below the minimum of {min_throughput:,.0f}"
        if max_latency and self.latency_ms > max_latency:
            return f"takes {self.latency_ms:g} ms for one post, above the maximum of {max_latency:g} ms"
        return None


class Timings(Speed):
    """Inference speed and mean training time."""

    training_seconds: float


class RepeatScore(BaseModel):
    """The macro-F1 of one repeat (seed and fold)."""

    seed: int
    fold: int
    validation_macro_f1: float
    test_macro_f1: float


class LeaderboardEntry(BaseModel):
    """One contender. Metrics are means over its repeats; the first repeat's bundle is the deployable one."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: str
    architecture: str
    status: Literal["ok", "failed"]
    error: str | None = None
    trial_count: int = Field(0, alias="tuned")
    """The number of hyperparameter search trials."""
    paper: str = ""
    reconstruction: bool = False
    parameters: int = 0
    excluded_post_count: int = Field(0, alias="left_out")
    """The number of training posts that subsampling excluded."""
    megabytes: float | None = None
    validation: Metrics = {}
    test: Metrics = {}
    intervals: dict[str, tuple[float, float]] = {}
    """The 95% interval of each test metric."""
    against_winner: Difference | None = None
    """The test macro-F1 minus the winner's."""
    repeats: list[RepeatScore] = []
    speed_violation: str | None = Field(None, alias="too_slow")
    """The description of the violated speed limit, if any."""
    timings: Timings | None = None
    """The only non-deterministic field."""

    @classmethod
    def from_training_result(cls, result: TrainingResult) -> Self:
        """Create an entry with the status and metadata of `result`, and no metrics."""
        return cls(
            name=result.name,
            architecture=result.architecture,
            status=result.status,
            error=result.error,
            trial_count=result.tuned,
            paper=result.paper,
            reconstruction=result.reconstruction,
            parameters=result.parameters,
            excluded_post_count=result.left_out,
        )

    @property
    def is_baseline(self) -> bool:
        """Whether its architecture declares `is_baseline`, and this is not a variant under another name."""
        return self.name == self.architecture and bool(self._definition and self._definition.is_baseline)

    @property
    def is_constant(self) -> bool:
        """Whether its architecture declares `is_constant`."""
        return bool(self._definition and self._definition.is_constant)

    @property
    def _definition(self) -> Architecture | None:
        return list_architectures().get(self.architecture)

    @property
    def macro_f1_stdev(self) -> float | None:
        """The standard deviation of the test macro-F1 across repeats."""
        return stdev(repeat.test_macro_f1 for repeat in self.repeats) if len(self.repeats) > 1 else None


class Leaderboard(BaseModel):
    """The ranked contenders of one evaluation."""

    winner: str
    verdict: str
    labels: list[str]
    limits: SpeedLimits
    contenders: list[LeaderboardEntry]
    """Sorted by validation macro-F1, with failed contenders last."""
    winner_scores: BundleScores | None = None
    """The test scores of the winner's deployable bundle, overall and by slice."""

    @classmethod
    def read(cls, path: Path) -> Leaderboard:
        """Load the leaderboard from the JSON file at `path`."""
        if not path.is_file():
            raise MoodvaneError(f"No leaderboard exists at {path}. Create one with `moodvane run`.")
        return cls.model_validate_json(path.read_bytes())

    @property
    def winning_entry(self) -> LeaderboardEntry:
        """The entry of `winner`."""
        return next(entry for entry in self.contenders if entry.name == self.winner)

    @property
    def finished(self) -> list[LeaderboardEntry]:
        """The entries that were trained and scored."""
        return [entry for entry in self.contenders if entry.status == "ok"]

    @property
    def repeat_count(self) -> int:
        """The maximum number of repeats of any entry."""
        return max(len(entry.repeats) for entry in self.contenders)

    @property
    def failed(self) -> list[LeaderboardEntry]:
        """The entries that failed in training or scoring."""
        return [entry for entry in self.contenders if entry.status == "failed"]

    def get_standing(self, entry: LeaderboardEntry) -> str:
        """Return how `entry` compares with the winner on the test split, e.g. `tied` or `worse`."""
        difference = entry.against_winner
        if difference is None:
            return "winner" if entry.name == self.winner else "failed"
        standing = ("better" if difference.value > 0 else "worse") if difference.is_significant else "tied"
        return f"{standing}, too slow" if entry.speed_violation else standing
