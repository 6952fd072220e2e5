"""The CPU and memory limits of this process, including those of its cgroup."""

import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def get_cpu_count() -> int:
    """Return the number of usable cores: the CPU affinity, capped by the cgroup's quota."""
    count = os.process_cpu_count() or 1
    limit = _read_cgroup_limits("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return max(1, min(count, round(limit[0] / limit[1]))) if len(limit) == 2 else count


def get_memory_bytes() -> int:
    """Return the physical memory, capped by the cgroup's limit."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *_read_cgroup_limits("memory.max", "memory/memory.limit_in_bytes")])


def _read_cgroup_limits(*names: str) -> list[int]:
    """Read the integers in cgroup v2 or v1 files. `max` and `-1` mean no limit, and are skipped."""
    files = (_CGROUP / name for name in names)
    return [
        int(token) for file in files if file.exists() for token in file.read_text().split() if token.isdigit()
    ]
