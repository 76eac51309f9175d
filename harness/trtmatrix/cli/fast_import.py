"""Loading the libraries of a verb quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep what is imported here from the cycle collector, both meanwhile and at exit.

    Modules live as long as the process, so searching them for garbage finds none.
    """
    # NumPy's threads would otherwise spin for 0.1 s after its import, while agents are starting.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Pydantic would otherwise search every installed package for plugins, such as tracers.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
