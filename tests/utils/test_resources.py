import pytest

from moodvane.utils import resources

UNLIMITED = {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "cores", "is_capped"),
    [
        ({}, 64, False),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 64, False),
        ({"cpu.max": "400000 100000", "memory.max": "1000000"}, 4, True),
        ({"cpu.max": "20000 100000"}, 1, False),
        (UNLIMITED | {"memory/memory.limit_in_bytes": "9223372036854771712"}, 64, False),
        (UNLIMITED | {"cpu/cpu.cfs_quota_us": "300000", "memory/memory.limit_in_bytes": "1000000"}, 3, True),
    ],
)
def test_limits_follow_cgroup(tmp_path, monkeypatch, files, cores, is_capped):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert (resources.get_cpu_count(), resources.get_memory_bytes() == 1_000_000) == (cores, is_capped)
