"""A launcher's own choice of arrays for those that were recorded."""

from typing import Any, NamedTuple

from shoal._errors import ArgumentValueError, GraphError
from shoal._graph.dependencies import RegionIndex
from shoal._graph.nodes import ForeignWork, HostCall, LaunchNode, Region
from shoal._graph.recorded import Recorded
from shoal._graph.recording import live_view
from shoal._kernel.binding.batch import require_writable
from shoal._runtime.bridges import library_of, view_of
from shoal._runtime.views import View


class _Binding(NamedTuple):
    """An array that was recorded, and the one that a launcher uses instead."""

    old: View
    new: View


class Bindings:
    """The arrays that one launcher has rebound, by the regions that they replace."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded = recorded
        self._bindings: dict[Region, _Binding] = {}

    def shift(self, region: Region) -> int:
        """How many bytes a region has moved from its recorded address."""
        binding = self._bindings.get(region)
        return binding.new.pointer - binding.old.pointer if binding else 0

    def view(self, region: Region) -> View:
        if (binding := self._bindings.get(region)) is None:
            return live_view(region)
        v, new = region.view, binding.new
        pointer = v.pointer + self.shift(region)
        return View(v.device, pointer, v.shape, v.strides, v.dtype, new.memory, new.owner)

    def rebind(self, old_array: Any, new_array: Any) -> None:
        old, new = (
            view_of(library_of(x), x, name) for x, name in ((old_array, "old"), (new_array, "new"))
        )
        if _form(old) != _form(new) or new.memory.is_copy:
            raise ArgumentValueError(
                "The new array must have the old one's device, type, shape and strides, "
                f"{_form(old)}, but has {_form(new)}. Make it with shoal.asarray or shoal.empty."
            )
        recorded = self._recorded
        if not any(old.overlaps(region.view) for region in recorded.shared):
            stand_ins = (b.old for b in self._bindings.values() if _is_same(b.new, old))
            old = next(stand_ins, old)
        regions = {region for region in recorded.shared if old.overlaps(region.view)}
        if not regions:
            raise GraphError("The graph does not use the old array. Pass one that was recorded.")
        start, end = old.span()
        for region in regions:
            is_part = old.is_contiguous and start <= region.start and region.end <= end
            if not is_part and not _is_same(region.view, old):
                raise GraphError(f"The graph also uses {region} around the old one. Rebind that.")
            if recorded.shared[region]:
                require_writable("new", new)
        self._refuse_fixed(regions, new.pointer - old.pointer)
        moved = {region for node in recorded.nodes for _, region in node.addresses}
        # Some words are addresses within an array that a node lists as a whole.
        regions |= {r for r in moved if (not r.buffer or r.buffer.kept) and old.overlaps(r.view)}
        self._bindings.update(dict.fromkeys(regions, _Binding(old, new)))

    def refuse_aliases(self) -> None:
        """Refuse overlaps that rebinding has made, since the graph's edges do not order them."""
        if not self._bindings:
            return
        index, origins = RegionIndex(), {}
        for region, is_written in self._recorded.shared.items():
            origins[now := Region(self.view(region), None)] = region
            for other in map(origins.__getitem__, index.overlapping(now)):
                matters = is_written or self._recorded.shared[other]
                if matters and self.shift(region) != self.shift(other):
                    raise GraphError(
                        f"After rebind, {region} shares memory with another array of the graph, "
                        "and one of them is written. Rebind one of them again."
                    )
            index.add(now)

    def _refuse_fixed(self, regions: set[Region], shift: int) -> None:
        for node in self._recorded.nodes:
            if regions.isdisjoint((*node.reads, *node.writes)):
                continue
            if isinstance(node, ForeignWork | HostCall):
                raise GraphError(
                    f"The array cannot be rebound: {node.name} at {node.line} holds it."
                )
            if isinstance(node, LaunchNode) and shift % node.template.alignment:
                raise ArgumentValueError(
                    f"{node.name} needs the new array to be aligned like the old one. Pass a copy."
                )


def _form(view: View) -> tuple[Any, ...]:
    strides = tuple(s if n > 1 else 0 for s, n in zip(view.strides, view.shape, strict=True))
    return str(view.device), str(view.dtype), view.shape, strides


def _is_same(a: View, b: View) -> bool:
    return a.pointer == b.pointer and _form(a) == _form(b)
