"""A PEP 517 backend that builds gensim's source distribution on Python 3.14.

The source distribution contains C files from Cython 0.29, which do not compile on 3.14. The backend deletes
them so that Cython 3 regenerates them. It omits the extension `similarities.fastss`, whose Cython source is
not distributed, and the Levenshtein index that requires it. It also omits gensim's test data.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_REQUIREMENT = "gensim==4.4.0 --hash=sha256:a3f5b626da5518e79a479140361c663089fe7998df8ba52d56e1ded71ac5bdf5"


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """Build the wheel into `wheel_directory` and return its file name."""
    from setuptools import build_meta

    _require_compilers()
    output_directory = Path(wheel_directory).resolve()
    with TemporaryDirectory() as temporary_directory:
        source_directory = _download_source(Path(temporary_directory))
        _patch_source(source_directory)
        with chdir(source_directory):
            return build_meta.build_wheel(str(output_directory), config_settings)


def _require_compilers() -> None:
    for variable in ("CC", "CXX"):
        compiler = shlex.split(os.environ.get(variable) or sysconfig.get_config_var(variable))[0]
        if not shutil.which(compiler):
            sys.exit(
                f"Building gensim for Python 3.14 requires a C and a C++ compiler, but {variable}={compiler} "
                "is not on PATH. Install them (Debian and Ubuntu: `apt-get install g++`; Fedora: "
                "`dnf install gcc-c++`; macOS: `xcode-select --install`), or set CC and CXX."
            )


def _download_source(directory: Path) -> Path:
    """Download through pip, which applies the user's index, proxy and certificates, and verifies the hash."""
    requirements_file = directory / "requirements.txt"
    requirements_file.write_text(_REQUIREMENT)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-binary=gensim", f"--dest={directory}"]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, "-r", requirements_file], check=True)
    archive = next(directory.glob("gensim-*.tar.gz"))
    shutil.unpack_archive(archive, directory, filter="data")
    return directory / archive.name.removesuffix(".tar.gz")


def _patch_source(source_directory: Path) -> None:
    package = source_directory / "gensim"
    for generated_file in [*package.rglob("*.c"), *package.rglob("*.cpp")]:
        generated_file.unlink()
    shutil.rmtree(package / "test")
    _delete_lines(source_directory / "setup.py", "gensim.similarities.fastss")
    _delete_lines(package / "similarities/__init__.py", "from .levenshtein import")
    (source_directory / "setup.cfg").write_text(f"[build_ext]\nparallel = {os.process_cpu_count()}\n")


def _delete_lines(path: Path, substring: str) -> None:
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    path.write_text("".join(line for line in lines if substring not in line), encoding="utf-8")
