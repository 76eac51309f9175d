"""Noticing that a model's file was rewritten after the run hashed it.

A result from other bytes would otherwise be stored under this model's hash.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtmatrix.cases.digests import Stamp, file_digest, stamp_of
from trtmatrix.cases.records import ModelFile
from trtmatrix.errors import InputError


class FileWatch:
    def __init__(self, model: ModelFile) -> None:
        """Raises `InputError` unless the files hold the hashed bytes."""
        self._stamps = [(part.path, _stamp(part.path)) for part in model.parts]
        for part, (_, stamp) in zip(model.parts, self._stamps, strict=True):
            if stamp and stamp == part.stamp:
                continue
            try:
                digest = file_digest(part.path)[0]
            except OSError:
                digest = None
            if digest != part.sha256:
                raise _changed(part.path)

    def check(self) -> None:
        """Raises `InputError` if a file has been touched since."""
        for path, stamp in self._stamps:
            if _stamp(path) != stamp:
                raise _changed(path)


@contextmanager
def unchanged(model: ModelFile) -> Iterator[None]:
    """Raises `InputError` unless the files held the hashed bytes from start to end."""
    watch = FileWatch(model)
    yield
    watch.check()


def _stamp(path: Path) -> Stamp | None:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None


def _changed(path: Path) -> InputError:
    remedy = "Let whatever writes it finish, then use --resume."
    return InputError("the file was changed or removed during the run", remedy, path=path)
