"""How much more of the host's memory this job may take."""

from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, in versions 2 and 1 of Linux's control groups."""


def available_gb() -> float:
    """What is free, within the limit of a container or of a cluster's job."""
    limits_bytes = [psutil.virtual_memory().available]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # No limit is "max".
                limits_bytes.append(int((_GROUPS / controller / folder / _LIMIT_FILES[controller]).read_text()))
    return float(min(limits_bytes) / 1e9)
