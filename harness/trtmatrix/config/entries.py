"""From the checked entries of `matrix.yaml` to records with absolute paths and exact names."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from trtmatrix.config.records import ImageSettings, MetricSpec, ModelSpec, Profile, TargetSpec
from trtmatrix.config.schema import TargetEntry
from trtmatrix.config.schema_models import ModelEntry, ModelSettings
from trtmatrix.config.validation_errors import line_of
from trtmatrix.errors import InputError
from trtmatrix.suggestions import did_you_mean
from trtmatrix.versions import parse_version
from trtmatrix.yamltext import Document, Key


def model_spec(
    entry: ModelEntry, index: int, document: Document, targets: Sequence[str]
) -> ModelSpec:
    base = document.path.absolute().parent
    shared = _settings(entry, base)
    with _located(document, "models", index, "targets"):
        chosen = {name for typed in entry.targets for name in _targets_named(typed, targets)}
    per_target: dict[str, dict[str, Any]] = {}
    # A target's own name beats a pattern, wherever it stands.
    for typed in sorted(entry.per_target, key=lambda typed: typed in targets):
        with _located(document, "models", index, "per_target", typed):
            names = _targets_named(typed, targets)
            if chosen and chosen.isdisjoint(names):
                raise InputError(f"the model does not run on '{typed}'", "Add it to `targets`.")
        for name in names:
            own = per_target.setdefault(name, {})
            for key, value in _settings(entry.per_target[typed], base).items():
                below = own.get(key, shared.get(key, {}))
                own[key] = {**below, **value} if isinstance(value, dict) else value
    return ModelSpec(
        source=entry.path,
        base=base,
        name=entry.name,
        targets=tuple(name for name in targets if name in chosen) or None,
        per_target=per_target,
        declared_in=document.path,
        line=line_of(document, ["models", index]),
        **shared,
    )


def matching_targets(typed: str, names: Iterable[str], patterned: Iterable[str]) -> list[str]:
    """The name as typed, else in any letter case, else those of `patterned` that it matches."""
    folded = typed.strip().casefold()
    return (
        [name for name in names if name == typed]
        or [name for name in names if name.casefold() == folded]
        or [name for name in patterned if fnmatchcase(name.casefold(), folded)]
    )


def _targets_named(typed: str, targets: Sequence[str]) -> list[str]:
    if names := matching_targets(typed, targets, targets):
        return names
    raise InputError(f"there is no target '{typed}'", did_you_mean(typed, targets))


def _settings(entry: ModelSettings, base: Path) -> dict[str, Any]:
    """The fields of a `ModelSpec` that the entry sets."""
    given = entry.model_fields_set & ModelSettings.model_fields.keys()
    settings = {key: getattr(entry, key) for key in given}
    for key in given & {"inputs", "reference", "calibration"}:
        settings[key] = Path(_anchored(settings[key], base))
    if step := entry.preprocess:
        settings["preprocess"] = (
            Path(_anchored(step.function, base))
            if step.function
            else ImageSettings(**step.model_dump(exclude={"function"}))
        )
    converted = {
        "profiles": {name: Profile(p.min, p.opt, p.max) for name, p in entry.profiles.items()},
        "precisions": tuple(dict.fromkeys(entry.precisions)) or ModelSpec(source="").precisions,
        "compare": tuple(MetricSpec(**metric.model_dump()) for metric in entry.compare),
        "budget": entry.budget.model_dump(exclude_none=True),
    }
    return settings | {key: value for key, value in converted.items() if key in given}


@contextmanager
def _located(document: Document, *keys: Key) -> Iterator[None]:
    """Gives an error the file and line of the setting that caused it."""
    try:
        yield
    except InputError as error:
        line = line_of(document, keys)
        raise InputError(error.problem, error.remedy, path=document.path, line=line) from None


def target_spec(name: str, entry: TargetEntry, document: Document, unset: list[str]) -> TargetSpec:
    base = document.path.absolute().parent

    def file(path: str) -> str:
        return path if entry.ssh else _anchored(path, base)

    def program(path: str | None) -> str | None:
        # A bare name is looked up on the target, and an image has programs of its own.
        return file(path) if path and "/" in path and not entry.image else path

    def local_if_there(path: str) -> str:
        return file(path) if "/" in path or os.path.isfile(base / path) else path

    with _located(document, "targets", name):
        board = _board(entry)
    paths = {"pip", "ssh_config", "python", "trtexec", "library_path", "plugins"}
    return TargetSpec(
        **entry.model_dump(exclude=paths) | board,
        name=name,
        pip=tuple(file(r) if _is_local_requirement(r) else r for r in entry.pip),
        ssh_config=Path(_anchored(entry.ssh_config, base)) if entry.ssh_config else None,
        python=program(entry.python),
        trtexec=program(entry.trtexec),
        library_path=tuple(
            file(folder) for listed in entry.library_path for folder in listed.split(":") if folder
        ),
        plugins=tuple(map(local_if_there, entry.plugins)),
        unset=tuple(dict.fromkeys(unset)),
    )


def _board(entry: TargetEntry) -> dict[str, Any]:
    """The pin, module and JetPack, checked against the platform table and each other."""
    pin, jetpack = entry.version and parse_version(entry.version), entry.jetpack
    if entry.version and not pin:
        if not re.match(r"(?i)\s*(jetpack|jp|l4t|drive)", entry.version) or jetpack:
            problem = f"'{entry.version}' is not a version"
            raise InputError(problem, "Write it like 7.1, 8.5.2 or JetPack 4.6.1.")
        jetpack = entry.version
    if not (entry.module or jetpack or entry.deepstream):
        return {"version": pin}
    from trtmatrix.config.boards import board_fields  # most files name no board

    return board_fields(entry, pin, jetpack)


def _is_local_requirement(requirement: str) -> bool:
    return requirement.startswith(".") or (requirement.endswith(".whl") and ":" not in requirement)


def _anchored(path: str, base: Path) -> str:
    return str(base / os.path.expanduser(path))
