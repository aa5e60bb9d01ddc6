"""The user's own Python, which a job names as `file.py:name`.

A job's folder becomes a package with a name of its own, so that its files cannot meet another
job's of the same names. Its modules get an `__import__` that looks there first, so `import helpers`
finds the right neighbour, at import or at any later time.
"""

import builtins
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from itertools import count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any
from urllib.parse import unquote

import cloudpickle

from pipemode.errors import ConfigError, PipeModeError
from pipemode.wording import suggest

_packages: dict[Path, "_Package"] = {}
_numbers = count()
_moving = threading.RLock()


def load(reference: str, folder: Path) -> Callable[..., Any]:
    """The function or class that `reference` names. Its file runs once."""
    return _package(folder).load(reference)


def for_workers(reference: str, folder: Path, *, setup: bool = False) -> Callable[..., Any]:
    """As `load`, in a form that worker processes can take. A `setup` runs among the assets."""
    return _Portable(_package(folder), reference, setup)


def open_model(folder: Path, references: Iterable[str], *, has_assets: bool) -> None:
    """Read a model's files anew from here on, and show them to nothing else in the program."""
    searched = [(), *(_file(reference).parent.parts for reference in references)]
    _packages[folder.resolve()] = _Package(folder.resolve(), searched, has_assets)


@contextmanager
def among_assets(folder: Path) -> Iterator[None]:
    """In training the job's folder is the working directory, so assets open by their names."""
    with _package(folder).among_assets():
        yield


def _package(folder: Path) -> "_Package":
    folder = folder.resolve()
    if folder not in _packages:
        _packages[folder] = _Package(folder, [()], has_assets=False)
        sys.path.append(str(folder))  # For what imports a neighbour by name, as a pickle does.
    return _packages[folder]


class _Package:
    """Imports search the job's folder, and then those of the files that the job names."""

    def __init__(
        self, folder: Path, searched: list[tuple[str, ...]], has_assets: bool, name: str = ""
    ) -> None:
        self._folder, self._searched, self._has_assets = folder, searched, has_assets
        self._name = name or f"pipemode_code_{next(_numbers)}"
        self._builtins = vars(builtins) | {"__import__": self._import}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Package, (self._folder, self._searched, self._has_assets, self._name)

    def load(self, reference: str) -> Callable[..., Any]:
        file, _, name = reference.rpartition(":")
        module = self._module(_file(reference), file)
        function: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(function):
            own = [
                name
                for name, value in vars(module).items()
                if callable(value) and getattr(value, "__module__", None) == module.__name__
            ]
            advice = suggest(name, own) if own else "define it there"
            raise ConfigError(f"{file} has no function {name!r}", advice)
        return function

    @contextmanager
    def among_assets(self) -> Iterator[None]:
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
        if not name.startswith(f"{self._name}."):
            return None
        place = self._folder.joinpath(*map(unquote, name.split(".")[1:]))
        for file in (place / "__init__.py", place.with_name(f"{place.name}.py")):
            if file.is_file():
                return spec_from_loader(name, _Loader(name, str(file), self._builtins))
        return _folder_spec(name, place) if place.is_dir() else None

    def _dotted(self, parts: Sequence[str]) -> str:
        """A module's name. The dot in a file's name, as in model.v2.py, must not divide it."""
        return ".".join(
            [self._name, *(part.replace("%", "%25").replace(".", "%2E") for part in parts)]
        )

    def _module(self, file: PurePosixPath, written: str) -> ModuleType:
        path = self._folder / file
        name = self._dotted(file.with_suffix("").parts)
        if name not in sys.modules and not path.is_file():
            raise ConfigError(f"{path} does not exist", "paths are relative to the job file")
        if self._name not in sys.modules:
            sys.modules[self._name] = module_from_spec(_folder_spec(self._name, self._folder))
            sys.meta_path.insert(0, self)
            # For the user's own worker processes, such as joblib's, which could not import it.
            cloudpickle.register_pickle_by_value(sys.modules[self._name])
        if file.parent.parts not in self._searched:
            self._searched.append(file.parent.parts)
        try:
            with nullcontext() if name in sys.modules else self.among_assets():
                return import_module(name)
        except PipeModeError:
            raise
        except Exception as error:
            absent = isinstance(error, ModuleNotFoundError)
            cause = _cause(error, path).replace(f"{self._name}.", "")
            remedy = "install the packages that it imports" if absent else ""
            raise ConfigError(f"cannot import {written}: {cause}", remedy) from error

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        elsewhere = level or top in sys.stdlib_module_names or top == "pipemode"
        for parts in () if elsewhere else self._searched:
            path = self._folder.joinpath(*parts, top)
            if str(path.with_suffix(".py")) == (globals or {}).get("__file__"):
                continue  # A file that is named after the library which it uses.
            if path.with_suffix(".py").is_file() or any(path.glob("**/*.py")):
                above = self._dotted(parts)
                module = builtins.__import__(f"{above}.{name}", globals, locals, fromlist)
                return module if fromlist else sys.modules[f"{above}.{top}"]
        return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)

    def set_data(self, *_: Any, **__: Any) -> None:
        """The user's folder is left as it is, with no __pycache__."""


class _Portable:
    """A function that is pickled as where to load it from."""

    def __init__(self, package: _Package, reference: str, setup: bool) -> None:
        self._function = function = package.load(reference)
        self._origin = package, reference, setup
        self._place = package.among_assets if setup else nullcontext
        update_wrapper(self, function, updated=())
        self.__name__ = getattr(function, "__name__", reference.rpartition(":")[2])
        self.__code__ = getattr(function, "__code__", None)  # Errors show a line of its file.

    def __reduce__(self) -> tuple[Any, ...]:
        return _Portable, self._origin

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with self._place():
            return self._function(*arguments, **keywords)


def _folder_spec(name: str, folder: Path) -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    return spec


def _file(reference: str) -> PurePosixPath:
    return PurePosixPath(reference.rpartition(":")[0])


def _cause(error: Exception, path: Path) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
