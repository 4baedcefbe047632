"""Writes the function that repeats a call, from its transcript."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._errors import Error
from shoal._frontend.staleness import array_form, is_unchanged
from shoal._frontend.strings import Texts
from shoal._frontend.structures import opened
from shoal._kernel.live_samples import LiveSamples, words_of
from shoal._kernel.warm.arrays import Arrays, Tracked
from shoal._kernel.warm.text import Text, Unrepeatable, tuple_of
from shoal._kernel.warm.values import Values
from shoal._runtime.bridges import VIEWS, library_of
from shoal._runtime.bridges.host import NUMPY
from shoal._runtime.bridges.library import Addressable, Library, view_of
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU
from shoal._runtime.launch import Launch, LaunchTemplate
from shoal._runtime.streams import named_channel
from shoal._runtime.submitting import WarmLaunches
from shoal._runtime.threading_state import this_thread
from shoal._runtime.transcript import Result, Transcript
from shoal._runtime.views import View, home_among

WarmCall = Callable[..., Any]

_MOST_HELD = 1 << 18  # bytes of values that a warm call compares or returns
_LIBRARY_ALIGNMENT = 16  # BLAS is told whether addresses are multiples of this


def warm_call(
    transcript: Transcript, key: object, values: Sequence[Any], result: Any
) -> WarmCall | None:
    if not (transcript.is_repeatable and transcript.launches and transcript.channel):
        return None
    copies = {view for each in transcript.launches for view in each.reads if view.memory.is_copy}
    held = sum(array.nbytes for array in (*transcript.read_on_host, *transcript.constants))
    if held > _MOST_HELD or not copies <= set(transcript.kept):
        return None
    try:
        return _Writer(transcript, transcript.channel, key, values).function(result)
    except (Unrepeatable, Error):  # the second for an array that has no view
        return None


class _Argument(NamedTuple):
    """An array among a call's values."""

    name: str
    value: Any
    library: Library
    array: Tracked


class _Home(NamedTuple):
    """The expression for a library's own channel, and whether the call is on that."""

    channel: str
    is_used: bool


class _Writer:
    """The making of one warm call. Its steps are in the order of the text that they write."""

    def __init__(
        self, transcript: Transcript, channel: Channel, key: object, values: Sequence[Any]
    ) -> None:
        self._transcript, self._channel, self._device = transcript, channel, channel.device
        self._text = text = Text()
        self._thread = thread = text.constant(this_thread)
        self._homes: dict[Library, _Home] = {}
        text.require(
            f"key is {text.constant(key)} and {thread}.recorder is {thread}.transcript is None"
        )
        self._values = Values(text, transcript, values)
        self._arguments: dict[int, _Argument] = {}  # by the `id` of the caller's array
        for name, value in self._values.arrays:
            if first := self._arguments.get(id(value)):
                text.require(f"{name} is {first.name}")
            else:
                library = _ACTIVE_SETS if isinstance(value, LiveSamples) else library_of(value)
                array = Tracked(view_of(library, value, name), value)
                self._arguments[id(value)] = _Argument(name, value, library, array)
        self._arrays = Arrays(transcript, self._device, [a.array for a in self._arguments.values()])

    def function(self, result: Any) -> WarmCall:
        text, templates = self._text, [launch.template for launch in self._transcript.launches]
        self._check_arguments()
        for array in self._arrays.kept:
            array.held, array.address = map(text.constant, (array.view, array.view.pointer))
        alignments = (_LIBRARY_ALIGNMENT if t.layout is None else t.alignment for t in templates)
        self._arrays.check_places(text, max(alignments))
        self._check_dependencies()
        self._choose_channel()
        self._allocate()
        self._ask_for_supplies()
        text.commit()
        self._submit(templates, [*map(self._words, self._transcript.launches)])
        text.add(f"return {self._returned(result, list(self._transcript.results))}")
        return text.function(["key", "stream", *self._values.names])

    def _at_home(self, library: Library) -> Addressable | None:
        """The library, if the call is on its own stream. A warm call must be as this one was."""
        if not isinstance(library, Addressable):
            return None
        if library not in self._homes:
            text, default = self._text, default_channel(self._device)
            if (find := library.channel_finder(self._device)) is None:
                home = _Home(text.constant(default), default is self._channel)
            else:
                home = _Home(text.let(f"{text.constant(find)}()"), find() is self._channel)
                if home.is_used:  # before any array is read in a mode that needs care
                    text.require(f"{home.channel} is not None")
            self._homes[library] = home
        return library if self._homes[library].is_used else None

    def _check_arguments(self) -> None:
        text, transcript = self._text, self._transcript
        read, inspected = ({*map(id, x)} for x in (transcript.read_on_host, transcript.inspected))
        if not read <= self._arguments.keys():
            raise Unrepeatable
        for key, argument in self._arguments.items():
            if key in read and not argument.array.is_near_write:
                text.require(f"{text.constant(_content_matcher(argument.value))}({argument.name})")
            elif key in read or not (argument.array.is_used or key in inspected):
                raise Unrepeatable  # the call has changed it, or had some unknown use for it
            if argument.array.is_used or key in inspected:
                self._check_form(*argument)

    def _check_form(self, name: str, value: Any, library: Library, array: Tracked) -> None:
        text, view = self._text, array.view
        bare = self._at_home(library) if view.device is self._device else None
        if bare and bare.is_bare(value):
            reader = text.constant(bare.address_reader(value, array.is_written))
            array.bare, array.held, array.address = bare, name, text.let(f"{reader}({name})")
            text.require(array.address)
            return
        text.require(f"type({name}) is {text.constant(type(value))}")
        if library.is_protocol:
            text.require(f"{text.constant(library_of)}({name}) is {text.constant(library)}")
        array.held = held = text.let(f"{text.constant(library.viewer(name))}({name})")
        for field in ("shape", "strides", "dtype", "device"):
            text.require(f"{held}.{field} == {text.constant(getattr(view, field))}")
        if array.is_written:
            text.require(f"{held}.is_writable")
        array.address = f"{held}.pointer"

    def _check_dependencies(self) -> None:
        text = self._text
        for read, before, *_ in {id(each): each for each in self._transcript.dependencies}.values():
            now, known = text.let(f"{text.constant(read)}()"), text.constant(before)
            if type(before) is bytes or getattr(read, "func", None) is array_form:
                text.require(f"type({now}) is {text.constant(type(before))} and {now} == {known}")
            else:
                text.require(f"{now} is {known} or {text.constant(is_unchanged)}({now}, {known})")

    def _choose_channel(self) -> None:
        """As a `Submission` does. A bare array on a GPU speaks for its library's stream."""
        text, device = self._text, self._text.constant(self._device)
        views: dict[str, None] = {}
        otherwise = text.constant(default_channel(self._device))
        for array in (
            a for view in self._transcript.choosers or () for a in self._arrays.behind(view)
        ):
            if array.bare and self._device is not CPU:
                otherwise = self._homes[array.bare].channel
                break
            if array.held and not array.bare:
                views[array.held] = None
        if views:
            otherwise = f"{text.constant(home_among)}({device}, {tuple_of(views)}) or {otherwise}"
        named = f"{text.constant(named_channel)}(stream, {device})"
        text.add(f"named = {named} if stream is not None or {self._thread}.entered else None")
        text.add(f"channel = named or {otherwise}")
        for _, library in self._new_arrays():
            self._at_home(library)
        for home, is_used in self._homes.values():
            text.require(f"channel is {home}" if is_used else f"channel is not {home}")

    def _new_arrays(self) -> list[tuple[Tracked, Library]]:
        """Each with the library that makes it. NumPy's are the cheapest temporaries."""
        libraries = {result.view: result.library for result in self._transcript.results}
        is_direct = self._channel is default_channel(CPU) if self._device is CPU else False
        return [
            (array, libraries.get(array.view, NUMPY if is_direct else VIEWS))
            for array in self._arrays.new.values()
            if array.is_used or array.view in libraries
        ]

    def _allocate(self) -> None:
        text = self._text
        for array, library in self._new_arrays():
            if (view := array.view).device is not self._device:
                raise Unrepeatable
            array.bare = bare = self._at_home(library)
            maker = bare.array_maker if bare else library.view_maker
            origin = self._transcript.lengths.get(view)
            if length := origin and self._values.varying.get(origin.path):
                rest, dtype = map(text.constant, (view.shape[1:], view.dtype))
                make = f"{text.constant(maker)}(({length}, *{rest}), {dtype}, channel.device)"
            else:
                make = text.constant(maker(view.shape, view.dtype, self._device))
            array.held = held = text.let(f"{make}()" if bare else f"{make}(channel)")
            array.address = text.let(
                f"{text.constant(bare.address)}({held})" if bare else f"{held}.pointer"
            )

    def _ask_for_supplies(self) -> None:
        """An argument's goes last, since asking a generator for its epoch uses that up."""
        text, varying = self._text, self._values.varying
        for view, ask, path in sorted(self._transcript.supplies, key=lambda s: s.path is not None):
            if path is not None and path not in varying:
                raise Unrepeatable
            array, argument = self._arrays.supplied[view], "" if path is None else varying[path]
            array.held = text.let(f"{text.constant(ask)}(channel, {argument})")
            text.require(f"{array.held} is not None")
            array.address = f"{array.held}.pointer"

    def _words(self, launch: Launch) -> str:
        text, template = self._text, launch.template
        words = text.let(f"{text.constant(launch.words.copy())}.copy()")
        for at, operand in template.pointers:
            array = self._arrays.behind(view := launch.operands[operand])[0]
            if shift := template.words[at] + view.pointer - array.view.pointer:
                text.add(f"{words}[{at}] = ({array.address} + {text.constant(shift)}) % {2**64}")
            else:
                text.add(f"{words}[{at}] = {array.address}")
        for at, operand, part in template.numbers:
            origin = self._transcript.origins.get((launch, operand))
            if origin is not None and (number := self._values.varying.get(origin.path)):
                number = f"{text.constant(origin.convert)}({number})" if origin.convert else number
                if isinstance(launch.operands[operand], complex):
                    number += ".imag" if part else ".real"
                text.add(f"{words}[{at}] = {number}")
        return words

    def _submit(self, templates: list[LaunchTemplate], words: list[str]) -> None:
        text, arrays = self._text, self._arrays.used
        for array in self._arrays.given:
            if array.is_written and array.bare and array.bare.note_write:
                text.add(f"{text.constant(array.bare.note_write)}({array.held})")
        lends = self._device is not CPU and any(each.bare and each.is_written for each in arrays)
        submit = text.constant(WarmLaunches(templates, self._transcript.waits, lends).submit)
        reads = [each.held for each in arrays if each.is_read and not each.bare]
        writes = [each.held for each in arrays if each.is_written and not each.bare]
        lists = map(tuple_of, (words, [each.held for each in arrays], reads, writes))
        text.add(f"{submit}(channel, named is not None, {', '.join(lists)})")

    def _returned(self, value: Any, results: list[Result]) -> str:
        """`results` are used up in order, since two NumPy scalars may be one object."""
        text, cls = self._text, type(value)
        for at, result in enumerate(results):
            if result.value is value:
                return self._result(results.pop(at))
        if argument := self._arguments.get(id(value)):
            return argument.name
        if any(value is each for each in self._transcript.constants):
            return f"{text.constant(value.copy())}.copy()"
        if value is None or cls is str:
            return text.constant(value)
        if cls is Texts:
            codes = self._returned(value.codes, results)
            return f"{text.constant(Texts)}({codes}, {text.constant(value.options)})"
        if cls is dict:
            pairs = (f"{text.constant(k)}: {self._returned(v, results)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if cls is list:
            return f"[{', '.join(self._returned(item, results) for item in value)}]"
        if (parts := opened(value)) is None or parts[0].cls is not cls:
            raise Unrepeatable
        items = tuple_of(self._returned(item, results) for item in parts[1])
        if not isinstance(value, tuple):
            return f"{text.constant(parts[0].made)}({items})"
        return (
            items
            if cls is tuple
            else f"{text.constant(tuple.__new__)}({text.constant(cls)}, {items})"
        )

    def _result(self, result: Result) -> str:
        array = self._arrays.new.get(result.view.memory)
        if array is None or array.view is not result.view:
            raise Unrepeatable
        if array.bare:
            return array.held + "[()]" * isinstance(result.value, np.generic)
        return f"{self._text.constant(result.library.result)}({array.held})"


class _ActiveSets(Library):
    """Active sets, which a warm call treats as the arrays that they are on the device."""

    def view(self, array: Any) -> View:
        return words_of(array)


_ACTIVE_SETS = _ActiveSets()


def _content_matcher(array: NDArray[Any]) -> Callable[[Any], bool]:
    dtype, shape, data = array.dtype, array.shape, array.tobytes()
    return lambda x: (
        type(x) is np.ndarray and x.dtype == dtype and x.shape == shape and x.tobytes() == data
    )
