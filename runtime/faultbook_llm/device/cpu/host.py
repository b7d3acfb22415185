"""The cores and memory that this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from ..backend import Memory

_CGROUPS = Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    """Which of these files exist depends on the system, so a missing one is just empty."""
    try:
        return path.read_text().split()
    except OSError:
        return []


def _groups(controller: str) -> Iterator[Path]:
    """The process's control groups and their ancestors, in either version's layout."""
    for line in _words(Path("/proc/self/cgroup")):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (own, *own.parents))


def _quotas() -> Iterator[int]:
    for group in _groups("cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def default_threads() -> int:
    """One thread for each physical core: a second would only compete for its vector units."""
    allowed = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    cores = {
        tuple(_words(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")))
        or cpu
        for cpu in allowed
    }
    return min([len(cores), *_quotas()])


def memory() -> Memory:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    info = _words(Path("/proc/meminfo"))
    free = int(info[info.index("MemAvailable:") + 1]) << 10 if "MemAvailable:" in info else total
    for group in _groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit() and int(limit[0]) < total:
            total = int(limit[0])
            # The group's file cache counts towards its usage, but the system gives it up.
            stat = _words(group / "memory.stat")
            held = (int(stat[stat.index(key) + 1]) for key in ("anon", "total_rss") if key in stat)
            free = min(free, max(total - next(held, 0), 0))
    return Memory(free, total)
