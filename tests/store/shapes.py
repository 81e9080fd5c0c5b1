"""Describes what the store's blobs hold. `python -m tests.store.shapes` records that in `shapes.txt`."""

import importlib
import pkgutil
from pathlib import Path

from msgspec import NODEFAULT, inspect

from harnest_otel import store
from harnest_otel.drift import Watch
from harnest_otel.model.tally import Sums, Usage
from harnest_otel.store.formats import FORMATS
from harnest_otel.store.monitoring.layout import Layout

RECORD = Path(__file__).with_name("shapes.txt")

for module in pkgutil.walk_packages(store.__path__, "harnest_otel.store."):
    if ".migrations" not in module.name:
        importlib.import_module(module.name)


def lines(path, kind, seen):
    """One line for each value that can be stored, with no class's name. A type is spelt out where it first occurs."""
    if (cls := getattr(kind, "cls", None)) and (first := seen.setdefault(cls, path)) != path:
        yield f"{path}: as {first}"
    elif isinstance(kind, inspect.EnumType):
        yield from (f"{path}: {each.value!r}" + f" is {each.name}" * isinstance(each, int) for each in kind.cls)
    elif isinstance(kind, inspect.LiteralType):
        yield from (f"{path}: {value!r}" for value in kind.values)
    elif hasattr(kind, "fields"):
        by_position = isinstance(kind, inspect.NamedTupleType) or getattr(kind, "array_like", False)
        for index, field in enumerate(kind.fields):
            name = f"[{index} {field.name}]" if by_position else f".{field.encode_name}"
            default = "" if field.default in (NODEFAULT, None, ()) else f"={field.default}"
            yield from lines(path + name + ("" if field.required else f"?{default}"), field.type, seen)
    elif isinstance(kind, inspect.UnionType):
        for each in (each for each in kind.types if not isinstance(each, inspect.NoneType)):
            yield from lines(path + "|null" * kind.includes_none * (not path.endswith("?")), each, seen)
    elif isinstance(kind, inspect.TupleType):
        for index, each in enumerate(kind.item_types):
            yield from lines(f"{path}[{index}]", each, seen)
    elif isinstance(kind, inspect.DictType):
        yield from lines(f"{path}{{}}", kind.value_type, seen)
    elif isinstance(kind, inspect.CollectionType):
        yield from lines(f"{path}[]", kind.item_type, seen)
    else:
        yield f"{path}: {type(kind).__name__.removesuffix('Type').lower()}"


def shapes():
    stored = {f"{column} v{each.version} ": each.shape for column, each in FORMATS.items()}
    stored |= {f"watches.state v{Watch().dump()[0]} ": Watch, "layout ": Layout, "usage ": Usage, "sums ": Sums}
    seen = {}
    return [line for name, shape in sorted(stored.items()) for line in lines(name, inspect.type_info(shape), seen)]


if __name__ == "__main__":
    RECORD.write_text("\n".join(shapes()) + "\n")
