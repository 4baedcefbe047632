"""Programs rely on these names. Lines may be added to the list, but a released one must stay true.

`python -m tests.project.test_public_api` prints the present list.
"""

import enum
import importlib
import inspect
import re
from pathlib import Path

import shoal
from scripts import write_reference
from scripts.write_reference import MADE_BY_USERS, RETURNED, inherited
from shoal import _errors

LISTED = Path(__file__).with_name("public_api.txt").read_text().splitlines()
IGNORED = {"__module__", "__new__", "__init__", "__repr__", "__getnewargs__", "__replace__"}


def signature(function):
    return str(inspect.Signature(write_reference.parameters(function)))


def describe(name, thing):
    if inspect.ismodule(thing):
        for member in thing.__all__:
            yield from describe(f"{name}.{member}", getattr(thing, member))
    elif isinstance(thing, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
    elif inspect.isclass(thing):
        members = inherited(thing)
        maker = members.get("__init__") or members.get("__new__")
        yield f"class {name}{signature(maker) if name in MADE_BY_USERS else ''}"
        for member, value in sorted(members.items()):
            value = getattr(value, "__func__", value)
            is_special = member.startswith("__") and inspect.isfunction(value)
            if member not in IGNORED and (is_special or not member.startswith("_")):
                yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"
    else:
        yield f"{name}{signature(thing)}"


def public_api():
    yield from describe("shoal", shoal)
    yield from describe("shoal.cli", importlib.import_module("shoal.cli"))
    for name, kind in RETURNED.items():
        yield from describe(name, kind)
    yield f"shoal.Kernel.options: {', '.join(vars(shoal._kernel.options.Options()))}"


def test_the_public_names_and_signatures_are_the_listed_ones():
    assert list(public_api()) == LISTED


def test_the_reference_is_current():
    assert write_reference.PAGE.read_text() == write_reference.page(), "Run `make reference`."


def test_the_reference_has_the_listed_names_and_no_others():
    listed = {re.match(r"(?:class )?([\w.]+(?:\(\)\.\w+)?)", line)[1] for line in LISTED}
    listed = {name for name in listed if not re.search(r"\.__|^shoal\.cli\.", name)}
    documented = set()
    for entry in write_reference.PAGE.read_text().split("\n### ")[1:]:
        name = re.match(r"`(.+)`", entry)[1]
        forms = "".join(re.findall(r"^\| `.*?`|^Attributes: .*", entry, re.MULTILINE))
        members = re.findall(r"`([a-zA-Z]\w*)", forms)
        documented.update([name.removesuffix("()"), *(f"{name}.{member}" for member in members)])
    # An enum is listed by its members alone.
    assert documented - {"shoal.Status", "shoal.ode.Status"} == listed


def test_every_public_function_and_class_has_a_docstring():
    assert [name for name, thing in write_reference.public().items() if not thing.__doc__] == []


def test_nothing_else_looks_public():
    assert {name for name in vars(shoal) if name[0] != "_"} <= {*shoal.__all__, "cli"}


def test_every_error_is_also_a_built_in_one():
    kinds = [kind for kind in vars(_errors).values() if inspect.isclass(kind)]
    for kind in kinds:
        if issubclass(kind, shoal.Error) and kind is not shoal.Error:
            assert any(base.__module__ == "builtins" for base in kind.__mro__[:-3])


if __name__ == "__main__":
    print("\n".join(public_api()))
