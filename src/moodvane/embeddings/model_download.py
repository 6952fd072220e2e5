"""Resolving a pretrained encoder's files, in a local directory or on the Hugging Face Hub."""

import errno
import logging
from pathlib import Path

from moodvane.errors import MoodvaneError, SettingsError

logger = logging.getLogger(__name__)


class ModelDownloadError(MoodvaneError):
    """A download failed. Only the affected contender fails, and the next run retries it."""


def find_model_file(model: str, name: str) -> Path | None:
    """Return the path of the file `name` of `model`, or None if absent. Downloads go to the Hub's cache."""
    if (directory := Path(model).expanduser()).is_dir():
        return directory / name if (directory / name).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    try:
        # Prefer the cache, so that a rerun works offline and loads the same weights.
        if cached_path := try_to_load_from_cache(model, name):
            return None if cached_path is _CACHED_NO_EXIST else Path(cached_path)
        logger.info(f"  Downloading {name} of {model} from the Hugging Face Hub.")
        return Path(hf_hub_download(model, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.HFValidationError as error:
        raise SettingsError(f"The encoder {model!r} is neither a directory nor a Hugging Face id.") from error
    except Exception as error:
        if isinstance(error, ImportError | MemoryError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        cause = (
            "has no such model, or requires an access token in HF_TOKEN"
            if isinstance(error, errors.RepositoryNotFoundError)
            else "is unreachable or rejected the request"
        )
        raise ModelDownloadError(
            f"{model} cannot be downloaded: the Hugging Face Hub {cause}. The next `moodvane run` "
            "retries. Alternatively, set the contender's `options.model` to a local model directory."
        ) from error
