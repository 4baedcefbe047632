"""Write docs/reference.md from the public signatures and docstrings."""

import enum
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import shoal
from shoal._backends.interface import Properties
from shoal._graph.scopes import Choice, Fork, Passes
from shoal._kernel.kernel import Run
from shoal._kernel.rng import RandomState

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

# Each section's guide, and the packages that its names come from.
SECTIONS = {
    "Kernels": ("kernels.md", {"_kernel", "_ir", "_frontend"}),
    "Gradients": ("gradients.md", {"_gradients"}),
    "Arrays": ("arrays-and-streams.md#arrays", {"_array"}),
    "Devices and streams": ("arrays-and-streams.md#devices", {"_runtime", "_backends"}),
    "Primitives": ("primitives.md", {"_primitives"}),
    "Graphs": ("graphs.md", {"_graph"}),
    "Errors": ("kernels.md#failures", {"_errors"}),
    "Differential equations": ("ode.md", {"ode"}),
    "Tensor operations": ("tensors.md", {"ops"}),
    "Optimizers": ("tensors.md#optimizers", {"optim"}),
    "Plugins": ("plugins.md", {"plugins"}),
    "Hand-written CUDA": ("cuda.md", {"cuda"}),
}
# The other classes have constructors that only shoal calls.
MADE_BY_USERS = {
    f"shoal.{name}"
    for name in (
        *("ActiveSet", "Device", "Graph", "Partition", "Stream", "cuda.Module"),
        *("optim.SGD", "optim.Adam", "optim.AdamW", "optim.LossScaler"),
    )
}
# Classes without a public name, under the expression that gives one.
RETURNED: dict[str, type] = {
    "shoal.rng()": RandomState,
    "shoal.Kernel.run()": Run,
    "shoal.Device.properties": Properties,
    "shoal.fork()": Fork,
    "shoal.when()": Choice,
    "shoal.loop()": Passes,
}

INTRODUCTION = """# Reference

Every public name, with its signature and docstring. `make reference` writes this page. A heading
such as `shoal.rng()` stands for the object that the call returns, or that its `with` gives.
"""


def exported(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from exported(thing)
        else:
            yield f"{module.__name__}.{name}", thing


def public() -> dict[str, Any]:
    things = dict(exported(shoal)) | RETURNED
    return {name: things[name] for name in sorted(things, key=lambda name: (name.lower(), name))}


def inherited(kind: type) -> dict[str, Any]:
    """What a class and its bases in shoal define. A field that is only annotated maps to None."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("shoal."):
            members |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    return members


def parameters(function: Any) -> list[inspect.Parameter]:
    found = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in found]


def call_form(name: str, function: Any, is_bound: bool = False) -> str:
    text = str(inspect.Signature(parameters(function)[is_bound:]))
    return "`" + name + re.sub(r"<class '(\w+)'>", r"\1", text).replace("'", '"') + "`"


def docstring(thing: Any) -> str:
    """As Markdown, in which lines of the form `name: meaning` make a list."""
    paragraphs = inspect.cleandoc(thing.__doc__ or "").split("\n\n")
    for at, paragraph in enumerate(paragraphs):
        listed, count = re.subn(r"^(\w+): ", r"- `\1`: ", paragraph, flags=re.MULTILINE)
        if count == len(paragraph.splitlines()):
            paragraphs[at] = listed
    return "\n\n".join(paragraphs)


def member_rows(kind: type) -> Iterator[tuple[str, str]]:
    if issubclass(kind, enum.Enum):
        yield from ((f"`{name}`", str(each.value)) for name, each in kind.__members__.items())
        return
    for name, member in inherited(kind).items():
        member = member.__func__ if isinstance(member, classmethod) else member
        if name.startswith("_") and not (name == "__call__" and member.__doc__):
            continue
        if inspect.isfunction(member):
            yield call_form(name, member, is_bound=True), docstring(member)
        else:
            yield f"`{name}`", docstring(member) if isinstance(member, property) else ""


def entry(name: str, thing: Any) -> Iterator[str]:
    """Its paragraphs."""
    yield f"### `{name}`"
    if not inspect.isclass(thing) or name in MADE_BY_USERS:
        yield call_form(name.rpartition(".")[2], thing)
    yield docstring(thing)
    if not inspect.isclass(thing):
        return
    if issubclass(thing, shoal.Error):
        yield f"Bases: {', '.join(f'`{base.__name__}`' for base in thing.__bases__)}."
    rows = list(member_rows(thing))
    if bare := [form for form, text in rows if not text]:
        yield f"Attributes: {', '.join(bare)}."
    if described := [(form, text) for form, text in rows if text]:
        lines = ["| member | |", "|---|---|"]
        for form, text in described:
            cell = text.replace("\n- ", "<br>").replace("\n", " ").replace("|", r"\|")
            lines.append(f"| {form} | {' '.join(cell.split())} |")
        yield "\n".join(lines)


def section_of(name: str, thing: Any) -> str:
    for package in (name.split(".")[1], thing.__module__.split(".")[1]):
        for title, (_, packages) in SECTIONS.items():
            if package in packages:
                return title
    raise LookupError(f"{name} belongs to no section. Add its package to SECTIONS.")


def page() -> str:
    contents = [f"- [{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS]
    paragraphs = [INTRODUCTION.strip(), "\n".join(contents)]
    for title, (guide, _) in SECTIONS.items():
        paragraphs += [f"## {title}", f"See also [the guide]({guide})."]
        for name, thing in public().items():
            if section_of(name, thing) == title:
                paragraphs += entry(name, thing)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
