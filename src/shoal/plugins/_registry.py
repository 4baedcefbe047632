"""The plugins of a bundle, by name."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from shoal._errors import ArgumentTypeError, MissingKeyError, suggestion
from shoal._graph.scopes import member
from shoal._kernel.kernel import Kernel
from shoal._kernel.partition import Partition
from shoal._process.forks import cached_property
from shoal._runtime.threading_state import this_thread
from shoal.plugins._folder import read_bundle
from shoal.plugins._model import GIVEN_ROLES, Entry
from shoal.plugins._plugin import Checker, Plugin, entry_of, plugin_of


class Registry(Mapping[str, Kernel]):
    """A bundle's plugins in the manifest's order, each callable like a kernel. `load` makes one."""

    _plugins: dict[str, Plugin]
    _enabled: dict[str, bool]

    def __init__(self) -> None:
        self._plugins, self._enabled = {}, {}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a whole bundle. Its native code runs with all this process's rights."""
        registry = cls()
        for entry in sorted(read_bundle(path), key=lambda entry: entry.order):
            registry._plugins[entry.name] = plugin_of(entry)
            registry._enabled[entry.name] = entry.is_enabled
        return registry

    @property
    def enabled(self) -> tuple[str, ...]:
        """The names of the plugins that `inject` runs, in order."""
        return tuple(name for name, is_on in self._enabled.items() if is_on)

    def enable(self, name: str, on: bool = True) -> None:
        """Choose whether `inject` runs a plugin. The bundle is not changed."""
        self._plugin(name)
        if not isinstance(on, int | np.bool_):
            raise ArgumentTypeError(f"on must be True or False, not {on!r}.")
        self._enabled[name] = bool(on)

    def inject(
        self,
        arrays: Mapping[str, Any],
        partition: Partition | None = None,
        *,
        only: str | None = None,
    ) -> None:
        """Run every enabled plugin in order, or `only` that one, whether or not it is enabled.

        Arguments and results are taken from `arrays` by name, and all are checked before any
        plugin runs. In a recording, each plugin is a member of its own name.
        """
        if not isinstance(arrays, Mapping) or not isinstance(partition, Partition | None):
            raise ArgumentTypeError(
                "inject takes a dict of arrays by name, and then a shoal.Partition or None."
            )
        calls = []
        for name in self.enabled if only is None else (only,):
            plugin = self[name].options(over=partition) if partition else self[name]
            values, out = _bound(entry_of(plugin), arrays)
            self._checker.check(plugin, values, out)
            calls.append((name, plugin, values, out))
        for name, plugin, values, out in calls:
            with member(name) if this_thread.recorder else contextlib.nullcontext():
                plugin(**values, out=out)

    def __getitem__(self, name: str) -> Kernel:
        return self._plugin(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._plugins)

    def __len__(self) -> int:
        return len(self._plugins)

    def __repr__(self) -> str:
        names = (f"{name!r}{'' if on else ' (off)'}" for name, on in self._enabled.items())
        return f"<shoal.plugins.Registry of {', '.join(names) or 'nothing'}>"

    @cached_property
    def _checker(self) -> Checker:
        return Checker()

    def _plugin(self, name: str) -> Plugin:
        if name not in self._plugins:
            raise MissingKeyError(
                f"There is no plugin {name!r}.{suggestion(str(name), self)} The bundle has "
                f"{', '.join(map(repr, self))}."
            )
        return self._plugins[name]


def _bound(entry: Entry, arrays: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    given, results = entry.with_role(*GIVEN_ROLES), entry.with_role("result")
    for each in (*given, *results):
        if arrays.get(each.name) is None and each.role != "static" and each.default is None:
            raise MissingKeyError(
                f"The plugin {entry.name!r} needs its {each.role} {each.name!r}. Add that to the "
                f"arrays, or disable the plugin.{suggestion(each.name, map(str, arrays))}"
            )
    values = {each.name: arrays[each.name] for each in given if each.name in arrays}
    return values, tuple(arrays[each.name] for each in results) or None
