"""A bundle is stored data."""

import json
import os
import platform
from pathlib import Path

import numpy as np
import pytest

import shoal
from shoal.plugins import BundleError, Registry, export
from tests.plugins.kernels import PLUGINS, fall, falling, push, smoothed, wander, wandering
from tests.support import assert_identical, interpreted

FORMAT1, FORMAT2 = (Path(__file__).parent / name for name in ("format1", "format2"))
on_x86_linux = pytest.mark.skipif(
    (platform.machine(), platform.system()) != ("x86_64", "Linux"), reason="needs x86-64 Linux"
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@on_x86_linux
def test_format_1_loads_and_runs(device):
    """The folder was written by the first release, and is never to be written again."""
    if device == "cuda" and shoal.Device(device).properties.compute_capability[0] != 9:
        pytest.skip("needs an sm_90 GPU")
    registry = Registry.load(FORMAT1)
    assert list(registry) == ["fall", "wander", "push", "move", "blend"]
    on = {name: plugin.options(device=device) for name, plugin in registry.items()}
    found, expected = on["fall"].run(*falling(300)), fall.run(*falling(300))
    np.testing.assert_allclose(found.value.place, expected.value.place, rtol=1e-12)
    assert_identical(found[1:], expected[1:])
    with pytest.raises(AssertionError, match=r"Sample 1 of fall failed: .*underground"):
        on["fall"]([1, -1], [0, 0])
    on["wander"](*(ours := wandering(50)))
    wander(*(theirs := wandering(50)))
    assert_identical(ours[2:], theirs[2:])
    assert on["push"]([1, 2], 4, 0.5)["v"].tolist() == [3, 4]
    assert on["blend"]([0, 1, 0, 1], 2.0, [10, 20]).tolist() == [20, 40.25, 20.5, 40.75]


@on_x86_linux
def test_format_2_loads_and_runs(device):
    """The folder has code that needs scratch, and is never to be written again."""
    if device == "cuda" and shoal.Device(device).properties.compute_capability[0] != 9:
        pytest.skip("needs an sm_90 GPU")
    v, passes = np.random.default_rng(0).random((300, 200)), np.arange(300) % 7
    plugin = Registry.load(FORMAT2)["smoothed"].options(device=device)
    assert_identical(plugin(v, passes), interpreted(smoothed, v, passes))


def test_the_manifest_describes_the_arguments_and_holds_no_source(exported):
    manifest = json.loads(text := (exported / "manifest.json").read_text())
    assert (manifest["format"], manifest["abi"]) == (1, 1)
    arguments = manifest["plugins"][0]["arguments"]
    assert [(a["name"], a["role"], a.get("type"), a.get("shape")) for a in arguments] == [
        ("height", "input", "float64", []),
        ("velocity", "input", "float64", [2]),
        ("drag", "number", "float64", []),
        ("order", "static", None, None),
        ("dt", "number", "float64", []),
        ("constant0", "constant", "float64", [50]),
        ("place", "result", "float64", []),
        ("steps", "result", "int64", []),
    ]
    assert "kernels.py" not in text and "height > 0" not in text


@on_x86_linux
@pytest.mark.parametrize("dropped", [1, 2])
def test_narrower_code_gives_the_same_bits(edited, dropped):
    def change(manifest):
        del (plugin := manifest["plugins"][0])["code"][:dropped], plugin["interface_sha256"]
        assert bool(plugin["code"][0]["features"]) == (dropped == 1)

    assert_identical(edited(change)["fall"](*falling(99)), fall(*falling(99)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_loads(bundle, encoding):
    path = bundle / "manifest.json"
    text = path.read_text().replace('"push"', '"pöush"')
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Registry.load(bundle)["pöush"]([1], [2], 3)["v"] == 7


def first(manifest, part):
    return manifest["plugins"][0][part][0]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda m: m.update(format=3, plugins=7), "format 3, which is newer.*Upgrade"),
        (lambda m: m.update(abi=2), "abi 2, which is newer"),
        (lambda m: m.update(format=True), "a whole number for 'format'"),
        (lambda m: first(m, "code").update(sha256="0" * 64), "checksum of .* is wrong"),
        (lambda m: first(m, "code").update(file="../x.o"), "leaves the folder"),
        (lambda m: first(m, "code").update(file="..\\x.o"), "leaves the folder"),
        (lambda m: first(m, "code").update(file="/x.o"), "leaves the folder"),
        (lambda m: first(m, "code").update(file="gone.o"), "'gone.o' is missing"),
        (lambda m: first(m, "code").update(file="a\0b"), "cannot be read"),
        (lambda m: first(m, "code").update(features=[]), "interface checksum"),
        (lambda m: first(m, "arguments").update(type="float32"), "interface checksum"),
        (lambda m: first(m, "arguments").update(type="double"), "unknown type 'double'"),
        (lambda m: first(m, "arguments").update(shape=[-1]), r"the shape \[-1\]"),
        (lambda m: first(m, "arguments").update(name="drag"), "two arguments named 'drag'"),
        (lambda m: first(m, "failures").update(exception="exit"), "unknown exception"),
        (lambda m: m["plugins"][0].update(enable=False), "Did you mean 'enabled'"),
        (lambda m: m["plugins"][0].update(enabled="false"), "true or false"),
        (lambda m: m["plugins"][0].update(name="push"), "two plugins named 'push'"),
        (lambda m: m["plugins"][0].update(returns=0), "does not match its results"),
        (lambda m: m["plugins"][0].update(returns={"tuple": [1, 0]}), "numbered in order"),
        (lambda m: m["plugins"][0].update(returns={"tuple": [0, 1], "dict": 1}), "not the form"),
        (lambda m: m["plugins"][0]["arguments"][1].update(default=[1]), "default that is no"),
        (lambda m: m["plugins"][0].pop("arguments"), "lacks 'arguments'"),
    ],
)
def test_a_bad_manifest_is_refused(edited, change, complaint):
    with pytest.raises(BundleError, match=complaint):
        edited(change)


def test_bad_files_are_refused(bundle, tmp_path):
    code = next(bundle.glob("*.o"))
    code.rename(outside := tmp_path / "outside.o")
    code.symlink_to(outside)
    with pytest.raises(BundleError, match="leaves the folder"):
        Registry.load(bundle)
    code.unlink()
    code.write_bytes(outside.read_bytes()[:-1])
    with pytest.raises(BundleError, match="checksum"):
        Registry.load(bundle)
    (bundle / "manifest.json").write_text('{"format": 1,')
    with pytest.raises(BundleError, match=r"JSON: .*line 1"):
        Registry.load(bundle)
    with pytest.raises(FileNotFoundError, match=r"no manifest\.json"):
        Registry.load(tmp_path)


def test_a_missing_target_is_refused(tmp_path, device):
    export(tmp_path, {"push": PLUGINS["push"]}, "sm_75" if device == "cpu" else "cpu")
    with pytest.raises(BundleError, match=r"no code for .*only for: (sm_75|cpu)"):
        Registry.load(tmp_path)["push"].options(device=device)([1], [1], 1)


def test_code_for_instructions_that_the_cpu_lacks_is_not_run(edited):
    def change(manifest):
        del (plugin := manifest["plugins"][0])["code"][1:], plugin["interface_sha256"]
        plugin["code"][0]["features"] = ["avx4096"]

    with pytest.raises(BundleError, match=r"no code for this CPU.*avx4096"):
        edited(change)["fall"](*falling(2))


@pytest.mark.parametrize("completed", [0, 1, "all but the manifest"])
def test_an_interrupted_export_leaves_the_old_bundle_whole(bundle, monkeypatch, completed):
    before, replace, done = contents(bundle), os.replace, []

    def interrupted(source, target):
        if Path(target).parent == bundle:
            if len(done) == completed or Path(target).name == "manifest.json":
                raise KeyboardInterrupt
            done.append(target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(bundle, {"push": (push, (np.zeros(1, "f4"), 1.0, 1.0))})
    assert contents(bundle).items() >= before.items()
    assert Registry.load(bundle)["push"]([1], [2], 3)["v"] == 7


def test_an_export_replaces_its_own_files_and_no_others(bundle, tmp_path):
    (bundle / "notes.txt").write_text("mine")
    for folder in (bundle, tmp_path / "new" / "folder"):
        export(folder, {"../a\nb": PLUGINS["push"]})
    assert contents(bundle) == contents(folder) | {"notes.txt": b"mine"}
    assert list(Registry.load(bundle)) == ["../a\nb"]
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(BundleError, match="not a bundle's"):
        export(tmp_path, PLUGINS)


@pytest.mark.parametrize(
    ("plugins", "targets", "complaint"),
    [
        ({"a": push}, "cpu", "must be a pair"),
        ({"a": (push, np.zeros(3))}, "cpu", "must be a pair"),
        ({"a": (push, (1.0,))}, "cpu", "cannot be called so"),
        ({1: PLUGINS["push"]}, "cpu", "name is a string"),
        ({}, "cpu", "needs plugins"),
        (PLUGINS, ("cpu", "cuda"), "no target 'cuda'"),
        (PLUGINS, "sm_11", "NVRTC"),
    ],
)
def test_a_bad_export_writes_nothing(tmp_path, plugins, targets, complaint):
    with pytest.raises(shoal.Error, match=complaint):
        export(tmp_path / "new", plugins, targets)
    assert not (tmp_path / "new").exists()


@on_x86_linux
def test_a_stored_plugin_gives_strings():
    """The folder is never to be written again."""
    found = shoal.plugins.Registry.load(FORMAT1.with_name("strings"))["both"](np.array([0.5, 2.0]))
    assert found["regime"].tolist() == ["laminar", "turbulent"]
    assert found["square"].tolist() == [0.25, 4]
