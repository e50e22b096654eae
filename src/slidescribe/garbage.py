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


@contextmanager
def making_no_cycles() -> Iterator[None]:
    """Collect nothing in this block, and if it made many objects, count them as old, which are seldom looked at."""
    with collecting_seldom(0):
        yield
        # After every small block, this would keep garbage from ever being collected. What the caller froze stays so.
        if gc.get_count()[0] > OBJECTS_BETWEEN_COLLECTIONS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
