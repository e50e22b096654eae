"""Large imports and tables make many objects and free few, so that frequent garbage collection only costs time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collecting_seldom(objects: int = OBJECTS_BETWEEN_COLLECTIONS) -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(objects)
    try:
        yield
    finally:
        gc.set_threshold(*before)
