"""Named things that another package can add to: recipes, encoders and slide readers."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from slidescribe.errors import SlidescribeError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger(__name__)

Item = TypeVar("Item")

registered: defaultdict[str, dict[str, Any]] = defaultdict(dict)
"""What this process registered, by kind and name. Each job takes it along to its worker."""


class Registry(Mapping[str, Item], Generic[Item]):
    """The built-in items, then the registered ones, then the entry points of the group `slidescribe.<kind>`.

    Names are in lower case. Looking one up imports only code that an installed package declares under that name.
    """

    def __init__(self, kind: str, item_type: type[Item], built_in: Mapping[str, Item]) -> None:
        self._kind, self._item_type, self._built_in = kind, item_type, built_in

    def register(self, name: str, item: Item) -> None:
        """Add an item. A name that was registered before is replaced, so that a notebook's cell can run again."""
        if name.casefold() in self._built_in:
            raise SlidescribeError(f"{name} is one of the built-in {self._kind}. Register yours under another name.")
        registered[self._kind][name.casefold()] = item

    def __getitem__(self, name: str) -> Item:
        known: Mapping[str, Item] = self._built_in if name in self._built_in else registered[self._kind]
        if name in known:
            return known[name]
        entry_point = self._installed[name]
        cure = f"Mend or uninstall the package that provides {entry_point.value}."
        try:
            item = entry_point.load()
        except Exception as error:
            raise SlidescribeError(f"The plugin {name} cannot be loaded ({error!r}). {cure}") from error
        if not isinstance(item, self._item_type):
            raise SlidescribeError(f"The plugin {name} is no {self._item_type.__name__}. {cure}")
        return item

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *registered[self._kind], *self._loadable]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def _installed(self) -> dict[str, "EntryPoint"]:
        from importlib.metadata import entry_points

        return {point.name.casefold(): point for point in entry_points(group=f"slidescribe.{self._kind}")}

    @cached_property
    def _loadable(self) -> list[str]:
        """The names of the entry points that load. A broken one stops only the commands that ask for it by name."""
        names = []
        for name in self._installed:
            try:
                self[name]
            except SlidescribeError as error:
                log.warning("%s", error)
            else:
                names.append(name)
        return names
