"""Loading the libraries of a verb quickly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from trtmatrix.agent.boot import kept_from_collector


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep what is imported here from the cycle collector, both meanwhile and at exit."""
    # NumPy's threads would otherwise spin for 0.1 s after its import, while agents are starting.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Pydantic would otherwise search every installed package for plugins, such as tracers.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    with kept_from_collector():
        yield
