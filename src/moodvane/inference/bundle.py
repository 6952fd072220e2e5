"""The model bundle: a self-contained directory for inference, with no code or file paths."""

import hashlib
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, TypeAdapter

from moodvane import paths
from moodvane.errors import BundleError
from moodvane.settings.base import DEFAULT_CLASS_VALUES
from moodvane.settings.choices import Language
from moodvane.text.featurizers.base import Featurizer
from moodvane.text.featurizers.ensemble import EnsembleFeaturizer, MemberFeaturizer
from moodvane.utils.atomic_io import read_json, write_directory_atomically

FORMAT_VERSION = 2
MANIFEST_FILE = "bundle.json"
GRAPH_FILE = "model.onnx"
FEATURIZER_FILE = "featurizer.json"
FITTED_KEYS_FILE = "fitted.npy"
REFERENCE_FILE = "reference.json"

_AnyFeaturizer = Annotated[MemberFeaturizer | EnsembleFeaturizer, Field(discriminator="kind")]


class Origin(BaseModel):
    """The provenance of a bundle. It has no wall-clock time, so identical training gives the same hash."""

    architecture: str
    settings: dict[str, Any]
    data_hash: str
    cutoff: str | None
    """The creation time of the newest fitted post (UTC, ISO 8601), or None if the posts have no dates."""
    weak_labels: bool
    """Whether the validation labels were made by a model or a weak labeller instead of people."""
    label_origins: dict[str, int] = {}
    """The number of training labels by origin: `person`, `model` or a weak labeller. Empty in format 1."""


class Manifest(BaseModel):
    """The content of `bundle.json`. Field names and their order are part of the bundle format."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT_VERSION
    name: str
    labels: tuple[str, ...]
    language: Language
    temperature: PositiveFloat = 1.0
    bias: tuple[float, ...] = ()
    """The per-class bias. With `temperature`, it parameterizes `calibration.calibrate_logits`."""
    prior: tuple[PositiveFloat, ...] = ()
    """The probabilities of an unsupported text. If it is empty, such a text is scored like any other."""
    uses_targets: bool = False
    """Whether it was trained on texts with marked targets. If not, it scores the clauses about a target."""
    class_values: tuple[float, ...] = ()
    """The value of each class in the score. If it is empty, only the default classes have values."""
    origin: Origin
    files: dict[str, str] = {}
    """The SHA-256 digest of every other file, by file name."""

    def get_class_values(self) -> tuple[float, ...] | None:
        """Return the value of each class in the score, or None if the model has no score."""
        if self.class_values or not DEFAULT_CLASS_VALUES.keys() >= set(self.labels):
            return self.class_values or None
        return tuple(DEFAULT_CLASS_VALUES[label] for label in self.labels)


@dataclass(frozen=True)
class Bundle:
    """An in-memory bundle, independent of the directory that it was read from."""

    files: Mapping[str, bytes]

    @classmethod
    def build(cls, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
        """Create a bundle from `files`, recording their digests and a checksum in the manifest."""
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}
        fields = manifest.model_dump(mode="json") | {"files": digests}
        manifest_json = orjson.dumps(
            fields | {"checksum": _compute_checksum(fields)}, option=orjson.OPT_INDENT_2
        )
        return cls({**files, MANIFEST_FILE: manifest_json})

    @classmethod
    def read(cls, directory: Path) -> Bundle:
        """Read and verify the bundle in `directory`.

        Raises:
            BundleError: If the bundle is missing, incomplete, corrupt or of a newer format.
        """
        if not (directory / MANIFEST_FILE).is_file():
            raise BundleError(
                f"No model bundle at {directory}: {MANIFEST_FILE} was not found. "
                "Train a model with `moodvane run`, or pass --model."
            )
        with (directory / MANIFEST_FILE).open("rb") as manifest_file:
            files = {MANIFEST_FILE: manifest_file.read()}
            for name, expected_digest in _parse_manifest(files[MANIFEST_FILE], directory).files.items():
                path = directory / Path(name).name
                files[path.name] = path.read_bytes() if path.is_file() else b""
                if hashlib.sha256(files[path.name]).hexdigest() == expected_digest:
                    continue
                if os.path.samestat(os.fstat(manifest_file.fileno()), (directory / MANIFEST_FILE).stat()):
                    raise BundleError(
                        f"{path} is missing or corrupt. "
                        f"Expected SHA-256 {expected_digest}. Copy the bundle again."
                    )
                return cls.read(directory)  # A concurrent promotion replaced the directory.
        bundle = cls(files)
        _reject_rolled_back_champion(bundle, directory)
        return bundle

    def write(self, directory: Path) -> None:
        """Write the bundle to `directory`, atomically replacing its contents."""
        with write_directory_atomically(directory) as temporary_directory:
            for name, content in self.files.items():
                (temporary_directory / name).write_bytes(content)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.files[MANIFEST_FILE])

    @cached_property
    def hash(self) -> str:
        """The SHA-256 digest of the manifest, which covers every other file through its digest."""
        return hashlib.sha256(self.files[MANIFEST_FILE]).hexdigest()

    @cached_property
    def featurizer(self) -> Featurizer:
        return TypeAdapter(_AnyFeaturizer).validate_json(self.files[FEATURIZER_FILE])

    @property
    def fitted_keys(self) -> NDArray[np.uint64]:
        """The sorted duplicate keys of all posts used in training, tuning or calibration."""
        return np.load(io.BytesIO(self.files[FITTED_KEYS_FILE]), allow_pickle=False)

    @property
    def reference(self) -> dict[str, Any]:
        """The reference profile of the validation split, for drift monitoring."""
        return orjson.loads(self.files[REFERENCE_FILE])


def _reject_rolled_back_champion(bundle: Bundle, directory: Path) -> None:
    """Raise if a checkout replaced a workspace's champion with a bundle that was rolled back there."""
    list_path = directory.parent / paths.ROLLBACK_LIST_NAME
    is_champion = directory.name == paths.CHAMPION_DIRECTORY.name
    if is_champion and list_path.is_file() and bundle.hash in read_json(list_path):
        raise BundleError(
            f"{directory} contains the bundle {bundle.hash[:12]}, which was rolled back; a DVC checkout "
            "can restore it. Run `moodvane promote champion` to restore the registry's champion."
        )


def _parse_manifest(content: bytes, directory: Path) -> Manifest:
    try:
        fields = orjson.loads(content)
        if fields["format"] > FORMAT_VERSION:
            raise BundleError(
                f"{directory} has bundle format {fields['format']}, but this version supports formats up to "
                f"{FORMAT_VERSION}. Upgrade moodvane."
            )
        if fields.pop("checksum") != _compute_checksum(fields):
            raise ValueError("checksum mismatch")
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(
            f"{directory / MANIFEST_FILE} is corrupt: it is truncated or was modified. Copy the bundle again."
        ) from error


def _compute_checksum(fields: Mapping[str, Any]) -> str:
    """Compute a checksum that detects corruption and manual edits. It is not a cryptographic signature."""
    return hashlib.sha256(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)).hexdigest()
