"""The schema of `params.yaml`."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from moodvane.settings.base import Section
from moodvane.settings.choices import Language
from moodvane.settings.cluster import DeploySettings, KubeflowSettings, StorageSettings
from moodvane.settings.collect import CollectSettings
from moodvane.settings.data import AnnotateSettings, ScrapeSettings, ValidateSettings
from moodvane.settings.evaluation import EvaluateSettings, RegisterSettings
from moodvane.settings.indicator import IndicatorSettings
from moodvane.settings.monitor import MonitorSettings
from moodvane.settings.serve import ServeSettings
from moodvane.settings.text import EmbedSettings, PreprocessSettings
from moodvane.settings.tracking import TrackingSettings
from moodvane.settings.training import ContenderName, ContenderSettings, TrainSettings, TuneSettings


class Settings(Section):
    """All settings of a workspace."""

    study: str = "default"
    """The study whose contenders and settings the rest of the file builds on."""
    language: Language | Literal["auto"] = "auto"
    """The language of the posts."""
    seed: NonNegativeInt = 0
    """The random seed of embeddings, tuning and training."""
    jobs: int | None = Field(None, ge=1)
    """The number of worker processes. Defaults to one per core, limited by memory."""
    contenders: dict[ContenderName, ContenderSettings] = {}
    """A mapping adds to the study's contenders (`name: false` drops one); a list replaces them."""

    scrape: ScrapeSettings = ScrapeSettings()
    annotate: AnnotateSettings = AnnotateSettings()
    # Pydantic's base class reserves the names `validate` and `register`.
    validate_: ValidateSettings = Field(ValidateSettings(), alias="validate")
    preprocess: PreprocessSettings = PreprocessSettings()
    embed: EmbedSettings = EmbedSettings()
    tune: TuneSettings = TuneSettings()
    train: TrainSettings = TrainSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    register_: RegisterSettings = Field(RegisterSettings(), alias="register")

    tracking: TrackingSettings = TrackingSettings()
    collect: CollectSettings = CollectSettings()
    serve: ServeSettings = ServeSettings()
    indicator: IndicatorSettings = IndicatorSettings()
    monitor: MonitorSettings = MonitorSettings()
    storage: StorageSettings = StorageSettings()
    kubeflow: KubeflowSettings = KubeflowSettings()
    deploy: DeploySettings = DeploySettings()
