"""Noticing a target whose TensorRT has no kernels for its GPU."""

from collections.abc import Mapping

from trtmatrix.config.records import EngineKind
from trtmatrix.versions import version_numbers


def known_mismatch(engine: EngineKind, version: str, facts: Mapping[str, str]) -> str | None:
    """The problem and its remedy, where the target's TensorRT is not made for its GPU.

    A new GPU may still compile some kernels of an old release for itself, which takes many minutes
    and prints nothing. So a pass under a mismatch counts, and a timeout does not.
    """
    # A Jetson's TensorRT is built for that board, whatever desktop releases support.
    if not engine.is_tensorrt or "l4t" in facts:
        return None
    return gpu_mismatch(version, facts.get("compute_capability", ""))


def gpu_mismatch(tensorrt: str, capability: str) -> str | None:
    from trtmatrix.platforms.gpus import GENERATIONS, OLDEST_RELEASE

    version, gpu = version_numbers(tensorrt)[:2], version_numbers(capability)
    if version < OLDEST_RELEASE or not gpu:
        return None
    suited = [generation for generation in GENERATIONS if generation.suits(version)]
    oldest, newest = suited[0].oldest, suited[-1].newest
    if oldest <= gpu <= newest:
        return None
    age, limit, way = ("new", newest, "at most") if gpu > newest else ("old", oldest, "at least")
    return (
        f"the GPU (compute capability {capability}) is too {age} for TensorRT {tensorrt}. "
        f"Use one of {way} {limit[0]}.{limit[1]} (choose it with 'gpu'), or a board."
    )
