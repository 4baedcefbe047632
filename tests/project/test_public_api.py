"""Programs rely on these names. Lines may be added to the list, but a released one must stay true.

`python -m tests.project.test_public_api` prints the present list.
"""

import enum
import importlib
import inspect
from pathlib import Path

import shoal
from shoal import _errors

MADE_BY_USERS = {"shoal.Device", "shoal.Stream", "shoal.cuda.Module"}
IGNORED = {"__module__", "__new__", "__init__", "__repr__", "__getnewargs__", "__replace__"}


def signature(function):
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(inspect.Signature(parameters))


def describe(name, thing):
    if inspect.ismodule(thing):
        for member in thing.__all__:
            yield from describe(f"{name}.{member}", getattr(thing, member))
    elif isinstance(thing, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
    elif inspect.isclass(thing):
        maker = vars(thing).get("__init__") or vars(thing).get("__new__")
        yield f"class {name}{signature(maker) if name in MADE_BY_USERS else ''}"
        for member, value in sorted(vars(thing).items()):
            value = getattr(value, "__func__", value)
            is_special = member.startswith("__") and inspect.isfunction(value)
            if member not in IGNORED and (is_special or not member.startswith("_")):
                yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"
    else:
        yield f"{name}{signature(thing)}"


def public_api():
    yield from describe("shoal", shoal)
    yield from describe("shoal.cli", importlib.import_module("shoal.cli"))
    yield from describe("shoal.rng()", type(shoal.rng(0)))
    yield from describe("shoal.Kernel.run()", type(shoal.kernel(lambda: 0).run()))
    yield f"shoal.Device.properties: {', '.join(vars(shoal.Device('cpu').properties))}"
    yield f"shoal.Kernel.options: {', '.join(vars(shoal._kernel.options.Options()))}"


def test_the_public_names_and_signatures_are_the_listed_ones():
    listed = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert list(public_api()) == listed


def test_nothing_else_looks_public():
    assert {name for name in vars(shoal) if name[0] != "_"} <= {*shoal.__all__, "cli"}


def test_every_error_is_also_a_built_in_one():
    kinds = [kind for kind in vars(_errors).values() if inspect.isclass(kind)]
    for kind in kinds:
        if issubclass(kind, shoal.Error) and kind is not shoal.Error:
            assert any(base.__module__ == "builtins" for base in kind.__mro__[:-3])


if __name__ == "__main__":
    print("\n".join(public_api()))
