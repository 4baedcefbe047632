"""SGD, Adam and AdamW, with PyTorch's formulas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shoal._array.array import Array, array_of
from shoal._array.creation import full, zeros
from shoal._errors import ArgumentValueError
from shoal._kernel.binding.batch import require_writable
from shoal._kernel.dispatch import Dispatcher
from shoal._kernel.kernel import Kernel, kernel
from shoal._kernel.merging import Row, merged, refuse_overlap
from shoal._kernel.submission import submission_for
from shoal._process.forks import cached_property
from shoal._runtime.bridges import Given, given
from shoal._runtime.threading_state import refuse_if_recording, this_thread
from shoal._runtime.views import View, view_in
from shoal.ops._common import computed_in, first
from shoal.ops._many import tensors_of
from shoal.optim._state import Rule, Stateful, Values, checked_number

_MOST_STEPS = 2**62


@kernel(math="exact")
def _prepare(step: Any, lr: Any, skip: Any, beta1: float, beta2: float) -> Any:
    """The new count, whether to go on, the rate, and the corrections of Adam's two moments."""
    goes = True if skip is None else skip == 0
    step += goes
    return step, goes, lr, lr / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)


def _current(master: Any, visible: Any) -> Any:
    """The weight to update: its master copy, unless something else has changed the 16-bit one."""
    if visible is None:
        return master
    return (
        master if np.array(master).astype(visible.dtype) == visible else master.dtype.type(visible)
    )


def _results(goes: Any, new: tuple[Any, ...], old: tuple[Any, ...], copies: int) -> Any:
    chosen = [a if goes else b for a, b in zip(new, old, strict=True) if b is not None]
    return *chosen, *[chosen[0]] * copies


@kernel
def _sgd(
    master: Any,
    visible: Any,
    copy: Any,
    grad: Any,
    velocity: Any,
    goes: Any,
    lr: Any,
    momentum: float,
    decay: float,
) -> Any:
    w = _current(master, visible)
    push = w.dtype.type(grad) + decay * w if decay else w.dtype.type(grad)
    push = push if velocity is None else momentum * velocity + push
    copies = (visible is not None) + (copy is not None)
    return _results(goes, (w - lr * push, push), (w, velocity), copies)


@kernel
def _adam(
    master: Any,
    visible: Any,
    copy: Any,
    grad: Any,
    m: Any,
    v: Any,
    goes: Any,
    lr: Any,
    step_size: Any,
    correction: Any,
    gain1: float,
    gain2: float,
    beta2: float,
    eps: float,
    penalty: float,
    decay: float,
) -> Any:
    w = _current(master, visible)
    g = w.dtype.type(grad) + penalty * w if penalty else w.dtype.type(grad)
    mean, square = m + gain1 * (g - m), beta2 * v + gain2 * g * g
    moved = w - lr * decay * w - step_size * mean / (math.sqrt(square) * correction + eps)
    copies = (visible is not None) + (copy is not None)
    return _results(goes, (moved, mean, square), (w, m, v), copies)


class _Optimizer(Stateful):
    """The base of all optimizers: their state on the device, and a step of a few launches."""

    _update: Kernel
    _betas = (0.0, 0.0)

    def __init__(
        self, params: Sequence[Any], lr: float, copies: Sequence[Any] | None, moments: list[str]
    ) -> None:
        refuse_if_recording("no optimizer can be made", "Make it before the recording.")
        # The arrays are viewed anew for each step, since a tensor's storage and stream can change.
        self._params, self._copies = _listed(params), None if copies is None else _listed(copies)
        weights, twins = self._views()
        everything = [each.view for each in (*weights, *twins)]
        if len({view.device for view in everything}) != 1:
            raise ArgumentValueError(
                "An optimizer needs some parameters, all on one device with their copies."
            )
        for view in everything:
            require_writable("a parameter", view)
        refuse_overlap([((), [view]) for view in everything])
        self._device = device = everything[0].device
        self._moments, rate = moments, checked_number(lr, "lr")
        self._arrays = {"step": zeros((), int, device=device), "lr": full((), rate, device=device)}
        for at, (_, view, _) in enumerate(weights):
            dtype = computed_in(view.dtype)
            for name in moments:
                self._arrays[f"{name}.{at}"] = zeros(view.shape, dtype, device=device)
            if dtype != view.dtype:
                self._arrays[f"master.{at}"] = array_of(view).astype(dtype)
        self._goes = zeros((), bool, device=device)
        self._forms = [(each.view.dtype, each.view.shape, device) for each in weights]
        dtypes = {computed_in(each.view.dtype) for each in weights}
        self._rates = {each: [zeros((), each, device=device) for _ in range(3)] for each in dtypes}
        self._refresh_copies()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up a saved state, in place, and fill the copies from the parameters as they are."""
        for copy in self._current_views()[1]:
            require_writable("a copy", copy.view)
        super().load_state_dict(state)
        self._refresh_copies()

    @property
    def lr(self) -> Array:
        """The learning rate, on the device. Assign a number, or write to it in a graph."""
        return self._arrays["lr"]

    @lr.setter
    def lr(self, value: Any) -> None:
        is_on_host = isinstance(value, np.ndarray | list | tuple) and this_thread.recorder is None
        if is_on_host and (view := given(value, "lr").view).size == 1:
            value = view.as_numpy().item()
        self._arrays["lr"][...] = checked_number(value, "lr") if np.isscalar(value) else value

    @property
    def steps(self) -> Array:
        """How many steps it has made, not counting skipped ones, on the device."""
        return self._arrays["step"]

    def step(self, grads: Sequence[Any], skip: Any = None) -> None:
        """Update the parameters and their copies, unless the one-element array `skip` is set."""
        self._dispatcher(self._planned_step, None, self._params, self._copies, grads, skip)

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher()

    def _planned_step(self, _params: Any, _copies: Any, grads: Any, skip: Any, _: bool) -> None:
        if (transcript := this_thread.transcript) is not None:
            rates = [each for some in self._rates.values() for each in some]
            transcript.kept += map(view_in, (*self._arrays.values(), self._goes, *rates))
        params, copies = self._current_views()
        gradients = _like(params, grads, "grads")
        flags = [] if skip is None or isinstance(skip, bool) else [given(skip, "skip")]
        if any(each.view.size != 1 for each in flags):
            raise ArgumentValueError(
                f"skip needs one element, but has shape {flags[0].view.shape}."
            )
        call, arrays = submission_for(gradients, [*params, *flags], self._device), self._arrays
        rows = [
            self._row(at, params[at].view, copies[at : at + 1], call.input(each.view))
            for at, each in enumerate(gradients)
        ]
        launches = merged(self._update, rows)
        flag = flags[0].view.first_element() if flags else skip
        call.begin()
        prepare, count = _prepare.options(stream=call.channel), arrays["step"]
        for at, rates in enumerate(self._rates.values()):
            # With two precisions, only the last call advances the count.
            counted = count if at == len(self._rates) - 1 else None
            prepare(count, arrays["lr"], flag, *self._betas, out=(counted, self._goes, *rates))
        call.submit(launches)

    def _views(self) -> tuple[list[Given], list[Given]]:
        params = tensors_of(self._params, "params")
        return params, [] if self._copies is None else _like(params, self._copies, "copies")

    def _current_views(self) -> tuple[list[Given], list[Given]]:
        params, copies = self._views()
        if [(each.view.dtype, each.view.shape, each.view.device) for each in params] != self._forms:
            raise ArgumentValueError(
                "A parameter's type, shape or device has changed. Make a new optimizer."
            )
        return params, copies

    def _rules(self, values: Values) -> Iterator[Rule]:
        step, lr = values["step"], values["lr"]
        yield "step", (step >= 0) & (step < _MOST_STEPS), "at least 0 and below 2**62"
        yield "lr", (lr >= 0) & (lr < math.inf), "finite and at least 0"
        # A gradient that is not finite spoils the moments, and such a state may well be saved.
        for name in values if step == 0 else ():
            if name.partition(".")[0] in self._moments:
                yield name, np.isfinite(values[name]), "finite before the first step"

    def _refresh_copies(self) -> None:
        for param, copy in zip(*self._views(), strict=False):
            array_of(copy.view)[...] = param.view

    def _row(self, at: int, param: View, copy: list[Given], grad: View) -> Row:
        master = self._arrays.get(f"master.{at}")
        weights = [param, None] if master is None else [view_in(master), param]
        moments = [view_in(self._arrays[f"{name}.{at}"]) for name in self._moments]
        copies = [each.view for each in copy]
        shared = [view_in(each) for each in (self._goes, *self._rates[computed_in(param.dtype)])]
        # The kernel needs to know only whether there is a copy.
        args = [*weights, True if copies else None, grad, *self._arguments(moments, shared)]
        return args, [
            param if master is None else view_in(master),
            *moments,
            *[param] * (master is not None),
            *copies,
        ]

    def _arguments(self, moments: list[View], shared: list[View]) -> list[Any]:
        raise NotImplementedError


def _listed(arrays: Any) -> Any:
    return list(arrays) if isinstance(arrays, Iterator | list | tuple) else arrays


def _like(params: list[Given], arrays: Sequence[Any], name: str) -> list[Given]:
    found = tensors_of(arrays, name)
    if len(found) != len(params):
        raise ArgumentValueError(f"There are {len(found)} {name} for {len(params)} parameters.")
    for at, (each, param) in enumerate(zip(found, params, strict=True)):
        if each.view.shape != param.view.shape:
            raise ArgumentValueError(
                f"{name}[{at}] has shape {each.view.shape}, but its parameter has "
                f"{param.view.shape}."
            )
    return found


class SGD(_Optimizer):
    """Gradient descent with momentum. `copies` are 16-bit arrays that follow the parameters."""

    _update = _sgd

    def __init__(
        self,
        params: Sequence[Any],
        lr: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        *,
        copies: Sequence[Any] | None = None,
    ) -> None:
        given = {"momentum": momentum, "weight_decay": weight_decay}
        self._settings = {name: checked_number(value, name) for name, value in given.items()}
        super().__init__(params, lr, copies, ["velocity"] if momentum else [])

    def _arguments(self, moments: list[View], shared: list[View]) -> list[Any]:
        return [first(moments), *shared[:2], *self._settings.values()]


class Adam(_Optimizer):
    """Kingma and Ba's optimizer. `copies` are 16-bit arrays that follow the parameters."""

    _update = _adam
    _decouples = False

    def __init__(
        self,
        params: Sequence[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
        *,
        copies: Sequence[Any] | None = None,
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentValueError(f"betas is a pair of numbers, not {betas!r}.")
        beta1, beta2 = self._betas = (
            checked_number(betas[0], "A beta", below=1),
            checked_number(betas[1], "A beta", below=1),
        )
        decay = checked_number(
            0.01 * self._decouples if weight_decay is None else weight_decay, "weight_decay"
        )
        self._settings = {
            "beta1": beta1,
            "beta2": beta2,
            "eps": checked_number(eps, "eps"),
            "weight_decay": decay,
        }
        super().__init__(params, lr, copies, ["mean", "square"])

    def _arguments(self, moments: list[View], shared: list[View]) -> list[Any]:
        beta1, beta2, eps, decay = self._settings.values()
        decays = (0.0, decay) if self._decouples else (decay, 0.0)
        return [*moments, *shared, 1 - beta1, 1 - beta2, beta2, eps, *decays]

    def _rules(self, values: Values) -> Iterator[Rule]:
        yield from super()._rules(values)
        for at in range(len(self._forms)):
            mean, square = values[f"mean.{at}"], values[f"square.{at}"]
            yield f"square.{at}", ~(square < 0), "at least 0"
            is_possible = np.isfinite(mean) | ~np.isfinite(square)
            yield f"mean.{at}", is_possible, f"finite where square.{at} is"


class AdamW(Adam):
    """Adam with decoupled weight decay, 0.01 by default, which is not added to the gradient."""

    _decouples = True
