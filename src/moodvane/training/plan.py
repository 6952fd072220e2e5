"""Resolution of the settings into the tasks of embed, tune and train. DVC and Kubeflow share this plan."""

from pathlib import Path
from typing import Any

from moodvane.errors import SettingsError
from moodvane.settings.loading import suggest_name, validate_settings
from moodvane.settings.schema import Settings
from moodvane.settings.text import EmbedSettings, RecipeName
from moodvane.settings.training import Contender, ContenderSettings, EmbeddingJob, Range, TrainSettings
from moodvane.training.learners.registry import ModelSpec, get_model_spec

_BASELINES = {"linear": ContenderSettings(tune=True), "majority": ContenderSettings()}
_TUNABLE_TRAIN_KEYS = TrainSettings.model_fields.keys() - {
    "max_length",
    "seeds",
    "device",
    "monitor",
    "mixed_precision",
}


def resolve_contenders(settings: Settings) -> list[Contender]:
    """Return the study's contenders and the baselines, validated and with all defaults resolved."""
    entries = settings.contenders | {
        name: entry for name, entry in _BASELINES.items() if name not in settings.contenders
    }
    specs = {name: get_model_spec(entry.architecture or name) for name, entry in entries.items()}
    return [_resolve_contender(name, entry, specs, settings) for name, entry in entries.items()]


def group_by_phase(contenders: list[Contender]) -> list[list[Contender]]:
    """Group `contenders` by ascending training phase, with the long-running ones first in each."""
    contenders = sorted(
        contenders,
        key=lambda contender: not get_model_spec(contender.architecture).learner_class.is_long_running,
    )
    phases = sorted({contender.phase for contender in contenders})
    return [[contender for contender in contenders if contender.phase == phase] for phase in phases]


def list_embedding_jobs(contenders: list[Contender]) -> list[EmbeddingJob]:
    """Return the distinct embedding jobs of `contenders`, over all folds."""
    jobs = (
        contender.get_embedding_job(fold_index)
        for contender in contenders
        if contender.embed
        for fold_index in range(contender.folds)
    )
    return list({job.name: job for job in jobs}.values())


def list_recipes(contenders: list[Contender]) -> list[RecipeName]:
    """Return the recipes whose tokens the preprocess stage must store for the embed stage."""
    return sorted({contender.recipe for contender in contenders if contender.embed} or {"default"})


def list_referenced_files(contender: Contender) -> list[Path]:
    """Return the files and directories that the options of `contender` refer to."""
    spec = get_model_spec(contender.architecture)
    return spec.learner_class.list_referenced_files(spec.validate_options(contender.options))


def _resolve_contender(
    name: str, entry: ContenderSettings, specs: dict[str, ModelSpec], settings: Settings
) -> Contender:
    """Merge, by ascending precedence, the defaults, the architecture, the global sections and `entry`."""
    section, spec = f"contenders.{name}", specs[name]
    architecture, learner_class = spec.architecture, spec.learner_class
    embed = {**architecture.embed, **settings.embed.model_dump(exclude_unset=True), **entry.embed}
    if architecture.recipe == "characters":  # The global `embed` section configures word embeddings.
        embed = {**architecture.embed, **entry.embed}
    train = {**architecture.train, **settings.train.model_dump(exclude_unset=True), **entry.train}
    fixed_keys = {*train, *entry.options}
    if architecture.overrides_train_section:
        train |= {**architecture.train, **entry.train}
        fixed_keys -= architecture.train.keys() - entry.train.keys()
    options = spec.validate_options(entry.options, f"{section}.options")
    if entry.tune and learner_class.phase:
        raise SettingsError(
            f"{section}.tune must be false, because {architecture.name!r} is built from other contenders "
            "after all searches have ended. Received tune=true."
        )
    default_space = {**learner_class.search_space, **architecture.space}
    space = entry.space or {key: axis for key, axis in default_space.items() if key not in fixed_keys}
    contender = validate_settings(
        Contender,
        {
            "name": name,
            "architecture": architecture.name,
            "recipe": entry.recipe or architecture.recipe or settings.preprocess.recipe,
            "embed": validate_settings(EmbedSettings, embed, f"{section}.embed")
            if learner_class.requires_embeddings
            else None,
            "train": validate_settings(TrainSettings, train, f"{section}.train"),
            "options": entry.options,
            "tune": settings.tune if entry.tune and settings.tune.trials and space else None,
            "space": space if entry.tune else {},
            "seed": settings.seed,
            "folds": settings.preprocess.split.fold_count,
            "phase": learner_class.phase,
            "base_models": _resolve_base_models(name, options, specs),
        },
        section,
    )
    _validate_space(contender, spec, f"{section}.space")
    return contender


def _resolve_base_models(name: str, options: dict[str, Any], specs: dict[str, ModelSpec]) -> tuple[str, ...]:
    """Return the base models that `options` names, or else all eligible contenders of earlier phases."""
    learner_class = specs[name].learner_class
    candidates = tuple(
        candidate
        for candidate, spec in specs.items()
        if spec.learner_class.phase < learner_class.phase and spec.learner_class.can_be_base_model
    )
    option_name = learner_class.base_models_option
    value = options[option_name] if option_name else ()
    requested = tuple(dict.fromkeys(filter(None, value if isinstance(value, tuple) else [value])))
    for base_model in requested:
        if base_model not in candidates:
            raise SettingsError(
                f"contenders.{name}.options.{option_name}: {base_model!r} is not among the eligible "
                f"contenders of earlier training phases. {suggest_name(base_model, candidates)}"
            )
    return requested or candidates


def _validate_space(contender: Contender, spec: ModelSpec, section: str) -> None:
    tunable_keys = _TUNABLE_TRAIN_KEYS | spec.default_options.keys()
    for key, axis in contender.space.items():
        if key not in tunable_keys:
            raise SettingsError(
                f"{section}.{key}: {key!r} is neither an option nor a tunable `train` key. "
                f"{suggest_name(key, tunable_keys)}"
            )
        for value in (axis.low, axis.high) if isinstance(axis, Range) else axis:
            if key in _TUNABLE_TRAIN_KEYS:
                validate_settings(TrainSettings, {key: value}, section)
            else:
                spec.validate_options({key: value}, section)
