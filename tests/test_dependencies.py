import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def imported_modules():
    for path in (ROOT / "harnest_otel").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def owners():
    """`google` and `opentelemetry` are shared by many distributions, so the owner is found by module."""
    found = {}
    for distribution in distributions():
        name = canonicalize_name(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            file = line.partition(",")[0]
            if file.endswith((".py", ".so")):
                found[file.partition(".")[0].removesuffix("/__init__").replace("/", ".")] = name
    return found


def owner(module):
    while module and module not in owners():
        module = module.rpartition(".")[0]
    return owners().get(module)


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    ours = {*sys.stdlib_module_names, "harnest_otel"}
    needed = {owner(module) or module for module in imported_modules() if module.partition(".")[0] not in ours}
    assert not (undeclared := sorted(needed - declared)), f"Add to pyproject.toml: {undeclared}"
