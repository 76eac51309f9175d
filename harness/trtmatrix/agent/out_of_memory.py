"""The memory facts that tell whether the model or another program used up the memory."""

import re
import resource
import subprocess
from typing import Iterator, Optional


def oom_kills() -> Optional[int]:
    """How many processes the kernel has killed for memory. Linux counts them from 4.13."""
    return _number("/proc/vmstat", "oom_kill")


def share_in_use(gpu: Optional[int]) -> float:
    """The part of the device's memory that others hold. A Jetson's GPU uses the main memory."""
    total = _number("/proc/meminfo", "MemTotal:")
    available = _number("/proc/meminfo", "MemAvailable:")
    main = 1 - available / total if total and available else 0.0
    return main if gpu is None else max(main, _gpu_share_in_use(gpu))


def imposed_limit(root: str = "") -> Optional[str]:
    """The limit, in words, that keeps this process from using all of the machine's memory."""
    for kind, flag in ((resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")):
        size = resource.getrlimit(kind)[0]
        if size != resource.RLIM_INFINITY:
            return f"`ulimit {flag}` allows {size >> 20:,} MB"
    limits = (_number(path, "") for path in _cgroup_limit_files(root))
    lowest = min(filter(None, limits), default=None)
    total = _number(f"{root}/proc/meminfo", "MemTotal:")
    if lowest and total and lowest < total * 1024:
        return f"the cgroup or container allows {lowest >> 20:,} MB"
    return None


def _cgroup_limit_files(root: str) -> Iterator[str]:
    """Those of our group and of each above it, in both versions of cgroups."""
    try:
        with open(f"{root}/proc/self/cgroup", errors="replace") as file:
            groups = re.findall(r"^\d+:(|[^:]*\bmemory\b[^:]*):(/.*)$", file.read(), re.MULTILINE)
    except OSError:
        return
    for controllers, group in groups:
        top, name = ("/memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        steps = group.rstrip("/").split("/")
        for depth in range(len(steps), 0, -1):
            yield f"{root}/sys/fs/cgroup{top}{'/'.join(steps[:depth])}/{name}"


def _gpu_share_in_use(gpu: int) -> float:
    query = ["--query-gpu=memory.used,memory.total", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.check_output(["nvidia-smi", f"--id={gpu}", *query], timeout=10)
        used, total = map(float, answer.split(b","))
        return used / total
    except (OSError, ValueError, ZeroDivisionError, subprocess.SubprocessError):
        return 0.0


def _number(path: str, label: str) -> Optional[int]:
    try:
        with open(path) as file:
            found = re.search(rf"^{label} *(\d+)", file.read(), re.MULTILINE)
    except OSError:
        return None
    return int(found.group(1)) if found else None
