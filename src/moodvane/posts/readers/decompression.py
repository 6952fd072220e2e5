"""Opening of files with transparent decompression and decoding."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from moodvane.errors import DataFormatError

_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    # Reddit's dumps are compressed with the maximum window size.
    ".zst": partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),
}


def _decode_as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("or-latin-1", _decode_as_latin_1)


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring a compression suffix."""
    name = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    return name.suffix.lower()


@contextmanager
def open_file(path: Path, mode: str = "rb", **text_options: Any) -> Iterator[IO[Any]]:
    """Open a possibly compressed file. Decoding errors within the block become `DataFormatError`."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, **text_options) as stream:
            yield stream
    except UnicodeError as error:
        raise DataFormatError(
            f"the encoding is not {text_options['encoding'].removesuffix('-sig').upper()}. "
            "Save the file as UTF-8, or set `scrape.encoding` in params.yaml or --encoding: "
            "cp1254 for Turkish Windows-1254, cp1252 for Western Windows-1252."
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DataFormatError(
            f"the file is truncated, or not compressed as {path.suffix} ({error})."
        ) from error
