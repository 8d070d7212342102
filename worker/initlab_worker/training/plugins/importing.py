"""Importing bundles from memory, each under a package of its own, so that no two versions mix."""

import ast
import builtins
import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import count
from types import ModuleType
from typing import Any

from initlab_shared.errors import Invalid
from initlab_shared.user_code import syntax
from initlab_shared.user_code.bundle import Bundle

PREFIX = "_initlab_code_"
_numbers = count()
_open: dict[str, "Package"] = {}


class Package:
    """The loader of some bundles' modules. Their imports of each other stay within it."""

    def __init__(self, bundles: Sequence[Bundle], files: dict[str, str]) -> None:
        self.name = f"{PREFIX}{next(_numbers)}"
        self._bundles = [_with_files(bundle, files) for bundle in bundles]
        self._files = files
        self._paths: dict[str, str | None] = {self.name: None}
        for path in files:
            parts = [self.name, *_module_of(path).split(".")]
            for length in range(1, len(parts)):
                self._paths.setdefault(".".join(parts[:length]), None)
            self._paths[".".join(parts)] = path

    def function_of(self, bundle: Bundle) -> Any:
        found: Any = import_module(f"{self.name}.{_module_of(bundle.entry)}")
        for name in bundle.function.split("."):
            found = getattr(found, name)
        return found

    def spec_of(self, name: str) -> ModuleSpec | None:
        if name not in self._paths:
            return None
        path = self._paths[name] or "__init__.py"
        loader: Any = self
        return ModuleSpec(name, loader, is_package=path.endswith("__init__.py"))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths[module.__name__]:
            module.__file__ = file = f"{self.name}/{path}"
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            # Tracebacks, `inspect` and TorchScript read the source from here.
            lines = [f"{line}\n" for line in self._files[path].split("\n")]
            linecache.cache[file] = (0, None, lines, file)
            tree = ast.Module(self._statements(path), [])
            exec(compile(tree, file, "exec", dont_inherit=True), vars(module))

    def _statements(self, path: str) -> list[ast.stmt]:
        """Only what a digest covers is run."""
        users = [bundle for bundle in self._bundles if path in bundle.files]
        tree = syntax.parse(self._files[path], path)
        if all(bundle.entry == path and not bundle.needs_whole_entry for bundle in users):
            return syntax.needed_by(tree, [bundle.function for bundle in users])
        return syntax.without_main_block(tree)

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = f"{self.name}.{name.partition('.')[0]}"
        if level or top not in self._paths:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top]

    def close(self) -> None:
        for name, path in self._paths.items():
            sys.modules.pop(name, None)
            linecache.cache.pop(f"{self.name}/{path}", None)


def _module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = _open.get(name.partition(".")[0])
        return package.spec_of(name) if package else None


sys.meta_path.insert(0, _Finder())


@contextmanager
def packages(bundles: Sequence[Bundle]) -> Iterator[dict[str, Package]]:
    """A new package for each digest, so a job sees nothing that an earlier one left in a module.

    Bundles that agree on their common files share a package. An initializer then recognizes the
    classes of its network's file.
    """
    if (files := _common_files(bundles)) is not None:
        found = dict.fromkeys((bundle.digest for bundle in bundles), Package(bundles, files))
    else:
        found = {bundle.digest: Package([bundle], bundle.files) for bundle in bundles}
    opened = {package.name: package for package in found.values()}
    _open.update(opened)
    try:
        yield found
    finally:
        for name in opened:
            _open.pop(name).close()


def _common_files(bundles: Sequence[Bundle]) -> dict[str, str] | None:
    for order in (bundles, bundles[::-1]):
        files = {path: text for bundle in order for path, text in bundle.files.items()}
        with suppress(Invalid):
            if all(_with_files(bundle, files).digest == bundle.digest for bundle in bundles):
                return files
    return None


def _with_files(bundle: Bundle, files: dict[str, str]) -> Bundle:
    return replace(bundle, files={path: files[path] for path in bundle.files})
