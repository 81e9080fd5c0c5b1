"""Fixes the source of a team's modules, so that the code that runs is the code that was versioned.

The first child that loads a metric reads the modules and hands their source back. Every later child imports that
source in place of the files, whatever has happened to them since.
"""

import ast
import hashlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


@dataclass(slots=True, frozen=True)
class ModuleSource:
    file: str
    source: bytes


Code = dict[str, ModuleSource]
"""The keys are the modules' names."""


def digest(code: Code) -> str:
    """Comments, layout and the place of the files do not change it."""
    texts = sorted((name, _without_layout(module.source)) for name, module in code.items())
    return hashlib.sha256(repr(texts).encode()).hexdigest()


def _without_layout(source: bytes) -> str:
    try:
        return ast.unparse(ast.parse(source))
    except (SyntaxError, ValueError):  # The metric may never import this module.
        return source.hex()


class _FixedLoader(SourceFileLoader):
    def __init__(self, name: str, module: ModuleSource) -> None:
        super().__init__(name, module.file)
        self._source = module.source

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class CodeFinder(MetaPathFinder):
    """Imports a team's modules from `code`, and adds to it those that it lacks.

    They are the modules of the metric's own package, and all that lie outside Python's library and site-packages.
    """

    def __init__(self, package: str, code: Code) -> None:
        self._package = package
        self.code = dict(code)

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.code:
            self._read(self._find(name, path))
        if module := self.code.get(name):
            return spec_from_file_location(name, module.file, loader=_FixedLoader(name, module))
        return None

    def add_later_imports(self) -> None:
        """Reads the modules that functions import only when they are called."""
        seen: set[str] = set()
        while pending := self.code.keys() - seen:
            seen |= pending
            for name in pending:
                for imported in _imports(name, self.code[name]):
                    self._look_up(imported)

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """Adds to an exception a note of the last line of the team's code that ran."""
        try:
            yield
        except BaseException as error:
            files = {module.file for module in self.code.values()}
            places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            if ours := [f"{file}, line {line}" for file, line in places if file in files]:
                error.add_note(ours[-1])
            raise

    def _look_up(self, name: str) -> None:
        """Finds a module and its packages without running any of them."""
        parts = name.split(".")
        if parts[0] in sys.stdlib_module_names and parts[0] not in self.code:
            return
        folders: list[str] = sys.path
        for depth, part in enumerate(parts, 1):
            spec = PathFinder.find_spec(part, folders) if depth > 1 else self._find(part, None)
            if spec is None:
                return
            spec.name = ".".join(parts[:depth])
            if spec.name not in self.code:
                self._read(spec)
            if spec.origin is None:  # It is a namespace package.
                folders = [str(Path(folder, part)) for folder in folders]
            else:
                folders = list(spec.submodule_search_locations or ())

    def _find(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Asks the other finders, since an editable install may have one of its own."""
        found = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        return next(filter(None, found), None)

    def _read(self, spec: ModuleSpec | None) -> None:
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader) and self._is_own(spec.name, spec.origin):
            self.code[spec.name] = ModuleSource(spec.origin, Path(spec.origin).read_bytes())

    def _is_own(self, name: str, file: str) -> bool:
        package, path = name.partition(".")[0], Path(file)
        if package in (self._package, "harnest_otel"):
            return package == self._package
        installed = {"site-packages", "dist-packages"}.intersection(path.parts)
        return not installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def _imports(name: str, module: ModuleSource) -> list[str]:
    """The names that the module's import statements, and its calls of `import_module` with a plain name, may load."""
    package = name if Path(module.file).stem == "__init__" else name.rpartition(".")[0]
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(module.source)):
            match node:
                case ast.Import(aliases):
                    names += [alias.name for alias in aliases]
                case ast.ImportFrom(parent, aliases, level) if package or not level:
                    with suppress(ImportError):
                        whole = resolve_name("." * level + (parent or ""), package)
                        names += [f"{whole}.{alias.name}" for alias in aliases]
                case ast.Call(
                    ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(named))]
                ):
                    names.append(named)
    return names
