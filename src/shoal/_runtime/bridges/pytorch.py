"""PyTorch's tensors as bare memory. Its modes that must see an operation are refused here."""

import functools
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shoal._errors import ArgumentTypeError, ExchangeError, OutOfMemoryError
from shoal._ir.types import SUPPORTED_DTYPES, DType
from shoal._runtime.bridges.library import Addressable, lent_memory, not_numbers
from shoal._runtime.channels import Channel, default_channel, following, wrapping
from shoal._runtime.devices import CPU, Device, ordinal_of
from shoal._runtime.foreign_streams import LEGACY_DEFAULT
from shoal._runtime.views import Shape, View, dense_strides, require_axes

_COMPILER = "torch._dynamo.trace_rules"
# The files in which it meets the calls that it can take whole.
_ENTRIES = (
    *("_kernel/kernel.py", "_kernel/hooks.py", "ode/_ivp.py", "ode/_sde.py", "ode/_solution.py"),
    *("_gradients/batches.py", "_gradients/dynamo.py", "_gradients/stopping.py"),
    "_frontend/strings.py",
)
_AS_CUSTOM_OP = "Make the call outside, or wrap it with torch.library.custom_op"
_ONLY_KERNELS = "gradients flow only through the data of kernels and solves"
_TRACING = f"PyTorch is tracing, and its trace would leave out shoal's work. {_AS_CUSTOM_OP}"


class Torch(Addressable):
    """PyTorch's tensors. On a GPU, their work goes to PyTorch's current stream."""

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        named = ((dtype, getattr(torch, dtype.name, None)) for dtype in SUPPORTED_DTYPES)
        self._their_dtypes = {dtype: theirs for dtype, theirs in named if theirs is not None}
        self._our_dtypes = {theirs: dtype for dtype, theirs in self._their_dtypes.items()}
        self._forward_ad, self._is_tracing = torch.autograd.forward_ad, torch._C._is_tracing
        self._has_mode = torch.utils._python_dispatch.is_in_torch_dispatch_mode
        self._is_hidden, self.address = False, torch.Tensor.data_ptr
        self.note_write, self._device_named = self._note_write, functools.cache(torch.device)

    def view(self, array: Any) -> View:
        if not self._is_hidden and _COMPILER in sys.modules:
            self.hide_from_compiler()
        self.check(array)
        if (dtype := self._our_dtypes.get(array.dtype)) is None:
            raise not_numbers(array.dtype)
        is_dense = array.layout is self._torch.strided and not array.is_nested
        if not is_dense or not (array.is_cpu or array.is_cuda):
            raise ExchangeError("it is not a dense tensor on the CPU or a CUDA GPU")
        is_plain = not (array.is_conj() or array.is_neg())
        array = array if is_plain else array.resolve_conj().resolve_neg()
        require_axes(len(shape := tuple(array.shape)))
        if self._is_tracing():  # sizes then come as tensors
            shape = tuple(map(operator.index, shape))
        if (view := self._described(array, shape, array.stride(), dtype)) is None:
            raise ExchangeError(
                "it has no memory of its own, like the tensors inside torch.func's transforms, and "
                f"fake, masked and distributed ones. {_AS_CUSTOM_OP}, or pass a plain tensor"
            )
        view.is_writable, view.memory.is_copy = is_plain, not is_plain
        view.memory.on_write = functools.partial(self._note_write, array)
        return view

    def check(self, array: Any) -> None:
        if not isinstance(array, self._torch.Tensor):  # a proxy of torch.fx
            raise ArgumentTypeError(_TRACING)
        if array.requires_grad and self._torch.is_grad_enabled():
            raise ArgumentTypeError(
                f"it requires grad, and {_ONLY_KERNELS}. Pass tensor.detach(), or make the call "
                "under torch.no_grad()"
            )
        if self._has_tangent(array):
            raise ArgumentTypeError(
                f"it has a forward-mode tangent, and {_ONLY_KERNELS}. Pass tensor.detach()"
            )
        is_traced = self._is_tracing() and not self._is_traced_whole()
        if is_traced or (self._has_mode() and _is_making_fx()):
            raise ArgumentTypeError(_TRACING)

    def is_transformed(self, array: Any) -> bool:
        torch = self._torch
        if not isinstance(array, torch.Tensor) or self._is_tracing():
            return False
        return bool(
            (array.requires_grad and torch.is_grad_enabled())
            or torch._C._are_functorch_transforms_active()
            or self._has_tangent(array)
            or self.is_abstract(array)
        )

    def is_abstract(self, array: Any) -> bool:
        """Whether PyTorch is making a graph of what is done with it."""
        fakes = sys.modules.get("torch._subclasses.fake_tensor")
        return (self._has_mode() and _is_making_fx()) or bool(fakes and fakes.is_fake(array))

    def _has_tangent(self, array: Any) -> bool:
        forward_ad = self._forward_ad
        return forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None

    def empty(self, shape: Shape, dtype: DType, channel: Channel) -> View:
        theirs = self._their_dtypes[dtype]
        try:
            array = self._torch.empty(shape, dtype=theirs, device=str(channel.device))
        except RuntimeError as error:
            # On a GPU it has an exception of its own, which programs catch to try a smaller batch.
            if channel.device is not CPU:
                raise
            raise _no_room(shape) from error
        if (view := self._described(array, shape, dense_strides(shape), dtype)) is None:
            raise ExchangeError(
                "A result cannot be made inside this torch.func transform or fake mode, where a "
                f"new tensor has no memory. {_AS_CUSTOM_OP}."
            )
        return view

    def result(self, view: View) -> Any:
        return view.owner

    def is_bare(self, array: Any) -> bool:
        return type(array) in (self._torch.Tensor, self._torch.nn.Parameter) and not array.is_nested

    def channel_finder(self, device: Device) -> Callable[[], Channel | None]:
        torch, ordinal, forward_ad = self._torch, ordinal_of(device), self._forward_ad
        is_tracing, has_mode = self._is_tracing, self._has_mode
        is_transformed = torch._C._are_functorch_transforms_active
        default = default_channel(device)
        channel = following(device, functools.partial(torch.cuda.current_stream, ordinal))

        def find() -> Channel | None:
            if is_tracing() or has_mode() or is_transformed() or forward_ad._current_level >= 0:
                return None
            if not self._is_hidden and _COMPILER in sys.modules:
                return None
            return (
                default if ordinal is None else channel(torch._C._cuda_getCurrentRawStream(ordinal))
            )

        return find

    def address_reader(self, like: Any, is_written: bool) -> Callable[[Any], int]:
        form_of = operator.attrgetter("layout", "shape", "dtype", "device")
        cls, form, strides, size = type(like), form_of(like), like.stride(), like.element_size()
        is_grad_enabled, is_complex = self._torch.is_grad_enabled, like.is_complex()

        def address(array: Any) -> int:
            if (
                type(array) is not cls
                or array.is_nested
                or form_of(array) != form
                or array.stride() != strides
                or (array.requires_grad and is_grad_enabled())
                or array.is_neg()
                or (is_complex and array.is_conj())
            ):
                return 0
            try:
                found: int = array.data_ptr()
            except RuntimeError:  # it has no storage
                return 0
            is_freed = found == array.storage_offset() * size
            return 0 if is_freed or found % size else found

        return address

    def array_maker(self, shape: Shape, dtype: DType, device: Device) -> Callable[[], Any]:
        where = {"dtype": self._their_dtypes[dtype], "device": self._device_named(str(device))}
        # It is quicker than `empty`, which has to tell sizes from other arguments.
        make = functools.partial(self._torch.empty_strided, shape, dense_strides(shape), **where)

        def make_on_host() -> Any:
            try:
                return make()
            except RuntimeError as error:
                raise _no_room(shape) from error

        return make_on_host if device is CPU else make

    def _described(self, array: Any, shape: Shape, strides: Shape, dtype: DType) -> View | None:
        """None if the tensor only stands for values that are elsewhere, or nowhere."""
        try:
            storage = array.untyped_storage()
            is_fake = type(array) is not self._torch.Tensor and storage.device.type == "meta"
            if is_fake or not (storage.data_ptr() or 0 in shape):
                return None
        except RuntimeError:
            return None
        channel = default_channel(CPU)
        if array.is_cuda:
            theirs = self._torch.cuda.current_stream(ordinal := array.get_device())
            device = Device(f"cuda:{ordinal}")
            channel = wrapping(device, theirs.cuda_stream or LEGACY_DEFAULT, theirs)
        memory = lent_memory(channel)
        memory.storage = storage
        return View(channel.device, array.data_ptr(), shape, strides, dtype, memory, array)

    def _is_traced_whole(self) -> bool:
        """`jit.trace` keeps an `autograd.Function` as a call, unless ONNX is to open it up."""
        torch, onnx = self._torch, sys.modules.get("torch.onnx")
        is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
        return is_in_function and not (onnx and onnx.is_in_onnx_export())

    def hide_from_compiler(self) -> None:
        """`torch.compile` would go on into shoal's own Python, and trip over its raw addresses."""
        rules, root = sys.modules[_COMPILER], Path(__file__).parents[2]
        if hasattr(rules, "get_mod_inlinelist"):
            rules.get_mod_inlinelist().update((root / name).as_posix() for name in _ENTRIES)
        if hasattr(rules, "add"):
            rules.add("shoal")
        self._is_hidden = True

    def _note_write(self, array: Any) -> None:
        # So that autograd refuses to use the old values of a tensor that it has saved.
        if not array.is_inference():
            self._torch.autograd.graph.increment_version(array)


def _no_room(shape: Shape) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"PyTorch has no room for a result of shape {shape}. Run a smaller batch."
    )


def _is_making_fx() -> bool:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return proxies is not None and proxies.get_proxy_mode() is not None
