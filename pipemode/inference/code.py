"""A model's own Python, imported so that it cannot meet another model's files of the same names.

Its folder becomes a package with a name of its own. Its modules get an `__import__` that looks
there first, so `import helpers` finds the right neighbour, at import or at any later time.
"""

import builtins
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from pipemode.errors import ConfigError
from pipemode.fields.base import Field
from pipemode.job.fields import FieldConfig, OwnConfig
from pipemode.job.schema import Job

_numbers = count()
_moving = threading.RLock()


class ModelCode:
    """As in training, imports search the job's folder and those of the files that it names."""

    def __init__(self, folder: Path, job: Job) -> None:
        self._folder, self._package = folder.absolute(), f"pipemode_model_{next(_numbers)}"
        parents = (_path(reference).parent.parts for reference in job.functions.values())
        self._searched = list(dict.fromkeys([(), *parents]))
        self._has_assets = bool(job.assets)
        self._builtins = vars(builtins) | {"__import__": self._import}

    def load(self, reference: str) -> Callable[..., Any]:
        file, _, name = reference.rpartition(":")
        if self._package not in sys.modules:
            spec = ModuleSpec(self._package, None, is_package=True)
            spec.submodule_search_locations = [str(self._folder)]
            sys.modules[self._package] = module_from_spec(spec)
            sys.meta_path.insert(0, self)
        try:
            with self.inside():
                module = import_module(".".join([self._package, *_path(reference).parts]))
            function: Callable[..., Any] = getattr(module, name)
        except Exception as error:
            absent = isinstance(error, ModuleNotFoundError)
            raise ConfigError(
                f"cannot import the model's {file}: {type(error).__name__}: {error}",
                "install the packages that it had in training" if absent else "",
            ) from error
        return function

    def field(self, config: FieldConfig) -> Field:
        if not isinstance(config, OwnConfig):
            return config.build()
        with self.inside():
            built: Field = self.load(config.type)(**config.model_dump(exclude={"type"}))
        return built

    @contextmanager
    def inside(self) -> Iterator[None]:
        """In training the job's folder is the working directory, so assets open by their names."""
        if not self._has_assets:
            yield
            return
        with _moving:
            before = Path.cwd()
            os.chdir(self._folder)
            try:
                yield
            finally:
                os.chdir(before)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _import(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        elsewhere = level or top in sys.stdlib_module_names or top == "pipemode"
        for parts in () if elsewhere else self._searched:
            path = self._folder.joinpath(*parts, top)
            if path.with_suffix(".py").is_file() or any(path.glob("**/*.py")):
                above = ".".join([self._package, *parts])
                module = builtins.__import__(f"{above}.{name}", scope, local, fromlist)
                return module if fromlist else sys.modules[f"{above}.{top}"]
        return builtins.__import__(name, scope, local, fromlist, level)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)

    def set_data(self, *_: Any, **__: Any) -> None:
        """The model's folder is left as it is, with no __pycache__."""


def _path(reference: str) -> PurePosixPath:
    return PurePosixPath(reference.rpartition(":")[0].removesuffix(".py"))
