import json
import shutil

import pytest

import shoal
from shoal._runtime.devices import usual_capability
from tests.plugins.kernels import PLUGINS


@pytest.fixture(scope="session")
def targets():
    return "cpu", "sm_{}{}".format(*usual_capability())


@pytest.fixture(scope="session")
def exported(tmp_path_factory, private_cache, targets):
    shoal.plugins.export(folder := tmp_path_factory.mktemp("bundle"), PLUGINS, targets)
    return folder


@pytest.fixture
def registry(exported):
    return shoal.plugins.Registry.load(exported)


@pytest.fixture
def bundle(exported, tmp_path):
    """A copy that a test may spoil."""
    return shutil.copytree(exported, tmp_path / "bundle")


@pytest.fixture
def edited(bundle):
    def load_after(change):
        manifest = json.loads((bundle / "manifest.json").read_text())
        change(manifest)
        (bundle / "manifest.json").write_text(json.dumps(manifest))
        return shoal.plugins.Registry.load(bundle)

    return load_after
