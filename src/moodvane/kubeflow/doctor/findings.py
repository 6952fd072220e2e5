"""The result type of a check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

type Findings = Iterator[Finding]


@dataclass(frozen=True)
class Finding:
    """One observation of a check. `unknown` means that the user's rights do not allow it."""

    status: Literal["ok", "warning", "failed", "unknown", "skipped"]
    message: str
    remedy: str | None = None
