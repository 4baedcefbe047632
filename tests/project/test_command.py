import re

import pytest

import shoal
from shoal import cli
from shoal._demo import run as demo
from shoal._runtime import cache


def test_demo_checks_its_orbits(device, capsys):
    assert cli.main(["demo", "--device", device, "-n", "2e3"]) == 0
    output = capsys.readouterr().out
    assert shoal.Device(device).properties.name in output
    assert "2,000" in output
    assert float(re.search(r"error +(\S+)", output)[1]) < 1e-6


def test_demo_fails_when_the_answer_is_wrong(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_TOLERANCE", 1e-3)
    assert cli.main(["demo", "--device", "cpu", "-n", "100"]) == 1
    assert "WRONG" in capsys.readouterr().out


def test_info_shows_devices_versions_and_the_cache(capsys):
    assert cli.main(["info"]) == 0
    output = capsys.readouterr().out
    for part in (shoal.__version__, "llvmlite", "CUDA: ", str(cache.directory())):
        assert part in output
    for device in shoal.devices():
        assert f"{device}: {device.properties.name}" in output


def test_cache_clear_removes_only_entries(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    cache.write(cache.name_of("key"), b"code")
    (tmp_path / "notes.txt").touch()
    assert cli.main(["cache"]) == cli.main(["cache", "clear"]) == 0
    assert re.findall(r"(\d+) entries", capsys.readouterr().out) == ["1", "0"]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bad_device_is_one_line(capsys):
    assert cli.main(["demo", "--device", "tpu"]) == 1
    assert capsys.readouterr().err.startswith("shoal: There is no device 'tpu'")


@pytest.mark.parametrize("argv", [[], ["dmeo"], ["demo", "-n", "0"], ["demo", "-n", "nan"]])
def test_bad_usage_is_refused(argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(argv)
    assert "usage" in capsys.readouterr().err
