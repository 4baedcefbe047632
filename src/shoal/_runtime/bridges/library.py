"""What all bridges have in common."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from shoal._errors import (
    ArgumentOverflowError,
    ArgumentTypeError,
    ArgumentValueError,
    Error,
    ExchangeError,
    OutOfMemoryError,
)
from shoal._ir.types import DType
from shoal._runtime.allocation import allocate, allocator
from shoal._runtime.bridges.meanings import warn_of_units
from shoal._runtime.channels import Channel, default_channel
from shoal._runtime.devices import CPU, Device
from shoal._runtime.timeline import next_ticket
from shoal._runtime.views import Memory, Shape, View

# What an unfit array may raise. Anything else, such as a signal handler's TimeoutError, passes.
FAULTS = (
    *(TypeError, ValueError, RuntimeError, BufferError, MemoryError),
    *(AttributeError, LookupError, ArithmeticError),
)


class Library:
    """The bridge to one kind of array.

    Errors from `view` and `check` are fragments, to be completed with the argument's name.
    """

    names_results = True  # whether results come in its type when its arrays are passed
    returns_on_host = False  # whether its results can be read at once, so that a call must wait
    has_labels = False
    is_protocol = False  # whether it goes by an attribute, which others of the class may lack

    def view(self, array: Any) -> View:
        raise NotImplementedError

    def check(self, array: Any) -> None:
        """Refuse, or warn of, what the array has beyond its bare numbers."""
        warn_of_units(array)

    def is_transformed(self, array: Any) -> bool:
        """Whether its library must see what is done with it, to differentiate, map or trace it."""
        return False

    def viewer(self, name: str) -> Callable[[Any], View]:
        """`view_of` for the argument of this name."""
        return functools.partial(view_of, self, name=name)

    def empty(self, shape: Shape, dtype: DType, channel: Channel) -> View:
        """Memory for a result."""
        return allocate(shape, dtype, channel)

    def view_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[Channel], View]:
        """`empty`, for a warm call."""
        return allocator(shape, dtype, device)

    def result(self, view: View) -> Any:
        """The caller's object for a view that `empty` gave."""
        return own().result(view)

    def empty_for_download(self, shape: Shape, dtype: DType, gpu: Device) -> View:
        """`empty`, for a result on the host that a GPU computes."""
        return self.empty(shape, dtype, default_channel(CPU))


class Addressable(Library):
    """A bridge through which a warm call can use arrays by their bare addresses, with no views.

    That holds while the call runs on the library's own stream, whose order then is all it needs.
    """

    def view_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[Channel], View]:
        return functools.partial(self.empty, shape, dtype)

    def is_bare(self, array: Any) -> bool:
        """Whether an array is of a class that adds nothing to its numbers."""
        raise NotImplementedError

    def channel_finder(self, device: Device) -> Callable[[], Channel | None] | None:
        """What gives the library's current stream, or None while it is in a mode that needs care.

        There is none if that is always the device's default stream.
        """
        return None

    def address_reader(self, like: Any, is_written: bool) -> Callable[[Any], int]:
        """What gives the address of an array that a call would treat just like this one, or 0."""
        raise NotImplementedError

    def array_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[], Any]:
        raise NotImplementedError

    address: Callable[[Any], int]  # of an array that has just been made
    note_write: Callable[[Any], None] | None = None


owned: list[Library] = []


def own() -> Library:
    """That of `shoal.Array`."""
    return owned[0]


def view_of(library: Library, array: Any, name: str) -> View:
    try:
        view = library.view(array)
        if view.pointer % view.dtype.alignment:
            raise ExchangeError("its address is not aligned for its type. Pass a copy")
    except FAULTS as error:
        _blame(name, error)
    return view


def require_bare(library: Library, array: Any, name: str) -> None:
    """`Library.check`, for an argument that is converted without a view."""
    try:
        library.check(array)
    except FAULTS as error:
        _blame(name, error)


def _blame(name: str, error: Exception) -> NoReturn:
    subject = f"The argument {name!r} cannot be used"
    if isinstance(error, ArgumentTypeError | ArgumentOverflowError | ExchangeError):
        raise type(error)(f"{subject}: {error}.") from error.__cause__
    if isinstance(error, Error):
        raise error
    if isinstance(error, MemoryError):
        raise OutOfMemoryError(f"{subject}: there is no room for an array of it.") from error
    # What is left comes from the other library's own code.
    kinds = {TypeError: ArgumentTypeError, ValueError: ArgumentValueError}
    kind = next((kinds[each] for each in kinds if isinstance(error, each)), ExchangeError)
    raise kind(f"{subject}: {error}") from error


def lent_memory(channel: Channel) -> Memory:
    """Memory that its library may be writing on a stream. Using it elsewhere waits for that."""
    memory = Memory(channel, is_lent=True)
    memory.writer = channel, next_ticket()
    return memory


def not_numbers(dtype: Any) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"it holds {dtype}, and shoal takes bools, integers, floats and complex numbers of up to "
        "64 bits. Convert it, or annotate the parameter as shoal.Static if it is one constant"
    )
