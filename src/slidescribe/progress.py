"""How long jobs tell their progress without printing: the command line listens, and by default nobody does."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Advance(Protocol):
    def __call__(self, steps: float, /, detail: str = "") -> None: ...


Listener = Callable[[str, float | None], AbstractContextManager[Advance]]


def _unheard(steps: float, /, detail: str = "") -> None:
    pass


listener: ContextVar[Listener] = ContextVar("listener", default=lambda label, total: nullcontext(_unheard))


@contextmanager
def stage(label: str, total: float | None = None) -> Iterator[Advance]:
    """Mark a wait of `total` steps, or of unknown length. Call what it yields with the steps just done."""
    with listener.get()(label, total) as advance:
        yield advance


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    with stage(label, total) as advance:
        for item in items:
            yield item
            advance(1)
