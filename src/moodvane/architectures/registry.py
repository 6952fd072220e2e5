"""The registry of architectures. Listing them does not import TensorFlow."""

import importlib
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import create_model

from moodvane import paths
from moodvane.errors import SettingsError
from moodvane.settings.base import Section
from moodvane.settings.loading import suggest_name, validate_settings
from moodvane.settings.text import RecipeName

if TYPE_CHECKING:
    from moodvane.text.featurizers.sequence import Input

_ARCHITECTURES: dict[str, Architecture] = {}


@dataclass(frozen=True)
class Architecture:
    """A registered builder function, with its metadata and default settings."""

    name: str
    build: Callable[..., Any]
    """For a network, maps `nn.Text` and keyword options to a feature vector per post."""
    paper: str = ""
    summary: str = ""
    """Defaults to the first line of the docstring of `build`."""
    reconstruction: bool = False
    """Whether the paper underspecifies the layers, so that they are an interpretation of it."""
    kind: str = "network"
    """The `kind` of the learner class that trains it."""
    preset: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of the default arguments of `build`."""
    inputs: tuple[Input, ...] = ("ids",)
    fixed_length: bool = False
    """Whether its weight shapes depend on the sequence length, so that all posts are padded to it."""
    recipe: RecipeName | None = None
    embed: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for the `embed` section."""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for the `train` section."""
    space: Mapping[str, Any] = field(default_factory=dict)
    """The default search space, which extends that of its learner."""
    overrides_train_section: bool = False
    """Whether `train` takes precedence over the section in params.yaml, whose values suit other networks."""
    is_baseline: bool = False
    """Whether every table and chart of the report shows it, whatever its rank."""
    is_constant: bool = False
    """Whether its prediction ignores the text, so that it is neither plotted nor registered."""

    @property
    def source_file(self) -> Path:
        """The source file of `build`."""
        return Path(self.build.__code__.co_filename)

    @cached_property
    def _takes_text(self) -> bool:
        """Whether `build` takes an `nn.Text`, which is its first positional parameter."""
        return any(parameter.kind is not parameter.KEYWORD_ONLY for parameter in self._parameters)

    @property
    def description(self) -> str:
        """The one-line description that listings show."""
        return self.summary or (inspect.getdoc(self.build) or "").partition("\n")[0]

    @property
    def defaults(self) -> dict[str, Any]:
        """The default value of each option of `build`, or `...` for a required option."""
        defaults = {
            parameter.name: ... if parameter.default is parameter.empty else parameter.default
            for parameter in self._option_parameters
        }
        return {**defaults, **self.preset}

    def validate_options(self, values: Mapping[str, Any], section: str = "options") -> dict[str, Any]:
        """Validate `values` against the annotations of `build`, and return all its keyword arguments."""
        return dict(validate_settings(self._schema, values, section))

    def create_schema(self, base: type[Section] = Section) -> type[Section]:
        """Return a subclass of `base` with a field for each option of `build`."""
        annotations = {
            parameter.name: parameter.annotation
            for parameter in self._option_parameters
            if parameter.annotation is not parameter.empty
        }
        type_hints = get_type_hints(
            SimpleNamespace(__annotations__=annotations), self.build.__globals__, include_extras=True
        )
        fields: dict[str, Any] = {
            name: (type_hints.get(name, Any), default) for name, default in self.defaults.items()
        }
        # For a class without source code, pydantic's docstring lookup scans every loaded module.
        config = {"use_attribute_docstrings": False}
        return create_model("Options", __base__=base, __cls_kwargs__=config, **fields)

    @cached_property
    def _schema(self) -> type[Section]:
        return self.create_schema()

    @property
    def _option_parameters(self) -> list[inspect.Parameter]:
        return self._parameters[1:] if self._takes_text else self._parameters

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        # `signature` evaluates deferred annotations in every format, and `nn.Text` imports TensorFlow. Hence
        # the built-in builders use `from __future__ import annotations`, and only the options' are evaluated.
        return list(inspect.signature(self.build).parameters.values())


def architecture[F: Callable[..., Any]](name: str, **metadata: Any) -> Callable[[F], F]:
    """Register the decorated function as an architecture.

    Args:
        name: The id by which `contenders` in params.yaml refers to it.
        **metadata: Fields of `Architecture`, such as `paper`, `inputs`, `train` and `space`.

    Returns:
        A decorator that returns the function unchanged.

    Raises:
        SettingsError: If another file has registered `name`.
    """

    def register_builder(build: F) -> F:
        entry = Architecture(name, build, **metadata)
        if (existing_file := _ARCHITECTURES.get(name, entry).source_file) != entry.source_file:
            raise SettingsError(
                f"The architecture id {name!r} is already registered by {existing_file}. Use another id."
            )
        _ARCHITECTURES[name] = entry
        return build

    return register_builder


def list_architectures() -> dict[str, Architecture]:
    """Return the built-in architectures, those of plug-ins and those in `networks/`, by id."""
    _import_installed_architectures()
    for path in sorted(paths.NETWORKS_DIRECTORY.resolve().glob("[!.]*.py")):
        _run_file(path)
    return dict(sorted(_ARCHITECTURES.items()))


def get_architecture(name: str) -> Architecture:
    """Return the architecture with the id `name`, or raise `SettingsError`."""
    architectures = list_architectures()
    if name not in architectures:
        raise SettingsError(f"Unknown architecture {name!r}. {suggest_name(name, architectures)}")
    return architectures[name]


@cache
def _import_installed_architectures() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    for plugin in entry_points(group="moodvane.architectures"):
        _load_extension(f"the plug-in {plugin.value}", plugin.load)


@cache
def _run_file(path: Path) -> None:
    _load_extension(str(path), partial(runpy.run_path, str(path)))


def _load_extension(description: str, load: Callable[[], object]) -> None:
    try:
        load()
    except Exception as error:
        raise SettingsError(f"Cannot load {description}. {type(error).__name__}: {error}") from error
