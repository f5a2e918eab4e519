"""Refusing work that cannot fit in memory, before any is taken."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """Bytes of memory that this process may use, as far as the system tells."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its size, then the physical memory
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            limits.append(status[1])
    with suppress(OSError, ValueError):
        for path in _cgroup_limits(_MEMBERSHIP.read_text(), _CGROUPS):
            with suppress(ValueError, OSError):
                limits.append(int(path.read_text()))
    with suppress(ImportError):
        import resource

        soft = resource.getrlimit(resource.RLIMIT_AS)[0]
        limits.append(float("inf") if soft == resource.RLIM_INFINITY else soft)
    return min(limits)


@cache  # finding them would be a tenth of a small fit
def _cgroup_limits(membership: str, root: Path) -> list[Path]:
    """The limit files of this process's cgroup and of all above it, in versions 2 and 1."""
    files = []
    for line in membership.splitlines():
        _, controllers, own = line.split(":", 2)
        for group in (path := Path(own.lstrip("/")), *path.parents):
            if not controllers:
                files.append(root / group / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(root / "memory" / group / "memory.limit_in_bytes")
    return [file for file in files if file.exists()]


class TooLargeError(ValueError, MemoryError):
    """The settings ask for more memory than the machine has."""


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    limit = memory_limit()
    if n_bytes > 0.8 * limit:
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB; {alternative}"
        )
