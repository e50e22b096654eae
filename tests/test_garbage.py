import gc
import weakref

import pytest

from slidescribe.garbage import OBJECTS_BETWEEN_COLLECTIONS, making_no_cycles


class Cycle:
    def __init__(self):
        self.itself = self


def test_many_objects_are_not_looked_through_when_their_block_ends():
    collections, threshold = [], gc.get_threshold()
    gc.collect()
    gc.callbacks.append(lambda phase, _: collections.append(phase))
    try:
        with making_no_cycles():
            made = [[] for _ in range(2 * OBJECTS_BETWEEN_COLLECTIONS)]
        made += [[], []]
    finally:
        gc.callbacks.pop()
    assert (collections, gc.get_threshold(), gc.get_freeze_count()) == ([], threshold, 0)


def test_garbage_between_small_blocks_is_still_collected():
    first = weakref.ref(Cycle())
    for _ in range(OBJECTS_BETWEEN_COLLECTIONS):
        with making_no_cycles():
            Cycle()
        if first() is None:
            return
    pytest.fail("It was never collected.")
