"""Starting the agent from a pipe, so that nothing is installed on the target.

`python -c LOADER` reads a `payload`: this file, then a call of `boot` with the other modules.
"""

import gc
import importlib
import importlib.machinery
import sys
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Dict, Iterator, Optional

PACKAGE = "trtmatrix_agent"

# Valid in Python 2 too, to say what is wrong. The working folder is dropped from the import path,
# since a user's own `tensorrt/` or `json.py` may lie there.
LOADER = (
    "import sys;sys.path[:]=filter(None,sys.path);"
    'sys.version_info<(3,6) and sys.exit("the agent needs Python 3.6 or later: set python");'
    "pipe=sys.stdin.buffer;exec(pipe.read(int(pipe.readline())))"
)

Sources = Dict[str, str]
"""Text by path within the agent's folder, such as "engines/__init__.py"."""

FOLDER = ""
"""In `Sources` for the harness's own Python: where the modules are, in place of their texts."""


def payload(sources: Sources, entry: str) -> bytes:
    """What LOADER must read to call `main(sources)` of the module `entry`."""
    program = f"{sources['boot.py']}\nboot({sources!a}, {entry!a})\n".encode()
    return b"%d\n%s" % (len(program), program)


def boot(sources: Sources, entry: str) -> None:
    if FOLDER in sources:  # their bytecode is there too, which saves compiling them
        sys.modules[PACKAGE] = ModuleType(PACKAGE)
        sys.modules[PACKAGE].__path__ = [sources[FOLDER]]
    else:
        finder: Any = _Importer(sources)
        sys.meta_path.insert(0, finder)
    with kept_from_collector():
        module = importlib.import_module(f"{PACKAGE}.{entry}")
    module.main(sources)


@contextmanager
def kept_from_collector() -> Iterator[None]:
    """For imports. Modules live as long as the process, so searching them finds no garbage."""
    gc.disable()
    try:
        yield
    finally:
        if hasattr(gc, "freeze"):  # from Python 3.7 on
            gc.freeze()
        gc.enable()


class _Importer:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> Optional[importlib.machinery.ModuleSpec]:
        top, *parts = name.split(".")
        if top != PACKAGE:
            return None
        loader: Any = self
        for path in ("/".join([*parts, "__init__.py"]), "/".join(parts) + ".py"):
            if path in self._sources:
                package = path.endswith("__init__.py")
                return importlib.machinery.ModuleSpec(name, loader, origin=path, is_package=package)
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None and module.__spec__.origin is not None
        path = module.__spec__.origin
        exec(compile(self._sources[path], f"<agent>/{path}", "exec"), vars(module))
