"""The measuring loops, so that every engine's latency means the same."""

import resource
import time
from typing import Callable, List, Sequence, Tuple

from .interface import Timing

MAX_RUNS = 2000


def sample(run_once: Callable[[], float], timing: Timing) -> List[float]:
    """Milliseconds of each run after warm-up. `run_once` times itself, by its device's clock."""
    warm = time.monotonic() + timing.warmup
    run_once()
    while time.monotonic() < warm:
        run_once()
    samples: List[float] = []
    end = time.monotonic() + timing.budget
    while len(samples) < timing.min_runs or (len(samples) < MAX_RUNS and time.monotonic() < end):
        samples.append(run_once())
    return samples


def median(samples: Sequence[float]) -> float:
    """Importing `statistics` would add a tenth to the start of an agent."""
    ordered = sorted(samples)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def sample_pairs(
    own: Callable[[], float], other: Callable[[], float], timing: Timing
) -> List[Tuple[float, float]]:
    """Milliseconds of two workloads that run in turns, so that both meet the same noise."""
    pairs: List[Tuple[float, float]] = []

    def one_pair() -> float:
        pairs.append((own(), other()))
        return 0.0

    measured = len(sample(one_pair, timing))
    return pairs[-measured:]


def busy_milliseconds(work: Callable[[], object]) -> float:
    """How long `work` takes on the processor, without the time that other programs had it.

    Work that waits for something, such as another thread, is timed by the wall clock instead.
    """
    waits = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    wall, processor = time.perf_counter(), time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    work()
    processor = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - processor
    wall = time.perf_counter() - wall
    waited = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw != waits
    return 1000 * (wall if waited or not processor else processor)
