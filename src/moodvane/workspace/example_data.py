"""The example data: 4,200 tweet-like texts, each rated from −4 to 4 by twenty or more people.

Hutto, C. J. and Gilbert, E. (2014). VADER: A Parsimonious Rule-based Model for Sentiment Analysis of
Social Media Text. ICWSM. The texts and ratings come from the vaderSentiment source package (MIT licence).
"""

import hashlib
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import orjson

from moodvane.errors import MoodvaneError
from moodvane.utils.atomic_io import write_file_atomically

PACKAGE = "vaderSentiment==3.3.2"
SHA256 = "5d7c06e027fc8b99238edb0d53d970cf97066ef97654009890b83703849632f9"
POSTS_FILE = "hutto-gilbert-2014.jsonl"
ATTRIBUTION = f"""\
{POSTS_FILE} holds texts and ratings from:

Hutto, C. J. and Gilbert, E. (2014). VADER: A Parsimonious Rule-based Model for Sentiment Analysis of
Social Media Text. Eighth International Conference on Weblogs and Social Media (ICWSM-14).

They were taken from the source package of {PACKAGE}, under this licence:

"""


def fetch_example(data_directory: Path) -> None:
    """Write the posts with their raw ratings, and their attribution and licence, to `data_directory`."""
    package = _download_package()
    study = _read_archive_member(package, "additional_resources/hutto_ICWSM_2014.tar.gz")
    ratings = {
        row[0]: orjson.loads(row[-1])
        for row in _parse_tsv(_read_archive_member(study, "tweets_anonDataRatings.txt"))
    }
    posts = (
        {"id": post_id, "text": text, "ratings": ratings[post_id]}
        for post_id, _, text in _parse_tsv(_read_archive_member(study, "tweets_GroundTruth.txt"))
    )
    files = {
        "LICENSE": ATTRIBUTION.encode() + _read_archive_member(package, "LICENSE.txt"),
        POSTS_FILE: b"".join(orjson.dumps(post) + b"\n" for post in posts),
    }
    for name, content in files.items():
        with write_file_atomically(data_directory / name) as temporary_path:
            temporary_path.write_bytes(content)


def _download_package() -> bytes:
    """Download through pip, which applies the user's index, proxy and certificates, and verifies the hash."""
    with tempfile.TemporaryDirectory() as directory:
        requirements_file = Path(directory, "requirements.txt")
        requirements_file.write_text(f"{PACKAGE} --hash=sha256:{SHA256}\n")
        options = [
            "--quiet",
            "--no-deps",
            "--no-binary",
            "vaderSentiment",
            "--dest",
            directory,
            "-r",
            str(requirements_file),
        ]
        pip = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options], capture_output=True, text=True
        )
        for file in Path(directory).glob("*.tar.gz"):
            if hashlib.sha256(content := file.read_bytes()).hexdigest() == SHA256:
                return content
    raise MoodvaneError(
        f"pip could not fetch the example data, which is in the source package of {PACKAGE}. "
        f"Fix this error, or specify your own posts with --data:\n{pip.stderr.strip()[-1000:]}"
    )


def _read_archive_member(archive: bytes, name: str) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        stream = tar.extractfile(next(path for path in tar.getnames() if path.endswith(f"/{name}")))
        assert stream is not None
        return stream.read()


def _parse_tsv(content: bytes) -> list[list[str]]:
    return [line.decode().split("\t") for line in content.splitlines() if line]
