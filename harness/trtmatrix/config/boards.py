"""A target's module, JetPack and DeepStream, looked up in the table of platforms."""

from typing import Any

from trtmatrix.config.schema import TargetEntry
from trtmatrix.errors import InputError
from trtmatrix.platforms import (
    Module,
    Platforms,
    Release,
    find_deepstream,
    find_module,
    find_release,
    load_platforms,
)
from trtmatrix.versions import satisfies_pin, shortened, version_numbers


def board_fields(entry: TargetEntry, pin: str | None, jetpack: str | None) -> dict[str, Any]:
    """The `version`, `module` and `jetpack` of its `TargetSpec`."""
    platforms = load_platforms()
    module = find_module(platforms, entry.module) if entry.module else None
    if module and entry.dla is not None and entry.dla >= module.dla_cores:
        # With GPU fallback, the GPU's time would pass for the DLA's.
        problem = f"the {module.name} has no DLA core {entry.dla}"
        raise InputError(problem, "Correct `dla`." if module.dla_cores else "Remove `dla`.")
    if entry.deepstream:
        find_deepstream(platforms, entry.deepstream)
    found = {"version": pin, "module": module.key if module else None}
    if not jetpack:
        return found
    release = _release(platforms, module, jetpack, pinned=bool(pin))
    if release and release.tensorrt and entry.engine.is_tensorrt:
        if pin and not satisfies_pin(release.tensorrt, pin):
            problem = f"{release.title} ships TensorRT {release.tensorrt}, not {pin}"
            raise InputError(problem, "Remove `version`, or correct `jetpack`.")
        found["version"] = pin or shortened(release.tensorrt)
    return found | {"jetpack": release.name if release else jetpack}


def _release(
    platforms: Platforms, module: Module | None, typed: str, *, pinned: bool
) -> Release | None:
    """None for a release that is newer than the table, on a target that states its TensorRT."""
    try:
        return find_release(platforms, module, typed)
    except InputError as error:
        if any(version_numbers(typed) == version_numbers(r.name) for r in platforms.releases):
            raise
        if pinned:
            return None
        raise InputError(error.problem, f"{error.remedy} Or add `version`.") from None
