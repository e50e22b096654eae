"""Finding who belongs together from pairs that do."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def linked_groups(links: Iterable[tuple[Key, Key]]) -> list[list[Key]]:
    """The keys that chains of links join, in the order of their first mention."""
    leaders: dict[Key, Key] = {}

    def leader(key: Key) -> Key:
        while leaders.setdefault(key, key) != key:
            leaders[key] = key = leaders[leaders[key]]
        return key

    for one, other in links:
        first, second = leader(one), leader(other)
        leaders[second] = first
    groups: dict[Key, list[Key]] = {}
    for key in leaders:
        groups.setdefault(leader(key), []).append(key)
    return [*groups.values()]
