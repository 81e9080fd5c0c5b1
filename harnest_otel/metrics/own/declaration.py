"""How a function says what it needs and what its score means."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from harnest_otel.model import Category, Need, Scope

Function = TypeVar("Function", bound=Callable[..., Any])

_ATTRIBUTE = "__harnest_otel_metric__"


@dataclass(slots=True, frozen=True)
class Declaration:
    needs: tuple[Need, ...] = (Need.RESPONSE,)
    range: tuple[float, float] = (0.0, 1.0)
    scope: Scope = Scope.INVOCATION
    category: Category = Category.QUALITY
    threshold: float | None = None


def metric(
    *,
    needs: Iterable[Need | str] = (Need.RESPONSE,),
    range: tuple[float, float] = (0.0, 1.0),  # noqa: A002
    scope: Literal["invocation", "conversation"] = "invocation",
    category: Category | str = Category.QUALITY,
    threshold: float | None = None,
) -> Callable[[Function], Function]:
    """Describes a function of a `Case`. It is called only when the case has all that `needs` names.

    Higher scores are better, and one outside `range` is an error. `threshold` applies when the config states none.
    """
    low, high = map(float, range)
    if not float("-inf") < low < high < float("inf"):
        raise ValueError("range must be (low, high), both finite")
    declaration = Declaration(tuple(map(Need, needs)), (low, high), Scope(scope), Category(category), threshold)

    def declare(function: Function) -> Function:
        setattr(function, _ATTRIBUTE, declaration)
        return function

    return declare


def declared(function: Callable[..., Any]) -> Declaration:
    return getattr(function, _ATTRIBUTE, Declaration())
