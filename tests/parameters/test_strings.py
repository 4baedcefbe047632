"""Results that are one of several strings, wherever results go."""

import pickle

import numpy as np
import pytest

import shoal

X = np.array([0.5, 2.0])


def regime_of(x):
    return "laminar" if x < 1 else "turbulent"


def both_of(x):
    return {"square": x * x, "regime": regime_of(x)}


regime, both = shoal.kernel(regime_of), shoal.kernel(both_of)
REGIMES = [*map(regime_of, X)]


def test_a_call_on_a_number_gives_a_string_however_often_it_is_made():
    for x in (0.5, 0.5, 0.5, 2.0, 0.5):
        assert isinstance(found := regime(x), str) and found == regime_of(x)


def test_a_batch_acts_as_an_array(device):
    for scale in (1, 1, 1, 5, 0.1):
        found = regime(shoal.asarray(X * scale, device))
        expected = np.array([*map(regime_of, X * scale)])
        assert found.tolist() == expected.tolist() and found[1] == expected[1]
        assert (found != "laminar").tolist() == (expected != "laminar").tolist()
    assert found.shape == (2,) and (found == "other").tolist() == [False, False]
    assert np.asarray(regime(shoal.zeros((0, 3), device=device))).shape == (0, 3)
    assert pickle.loads(pickle.dumps(regime(X))).tolist() == REGIMES
    with pytest.raises(TypeError, match="needs one string"):
        bool(found)


def test_a_failed_samples_string_is_the_empty_one():
    found = shoal.kernel(lambda n: "a" if 1 // n else "").run([0, 1, 2]).value
    assert (found == "").tolist() == [True, False, True]


def test_out_takes_an_earlier_result_with_the_same_options():
    found = both(X)
    both(X * 5, out={"regime": found["regime"]})
    assert found["regime"].tolist() == ["turbulent"] * 2
    with pytest.raises(ValueError, match="an earlier result of this kernel"):
        both(X, out={"square": found["regime"]})
    with pytest.raises(TypeError, match="array of strings"):
        regime(X, out=np.empty(2, "U9"))


def test_strings_have_no_slope():
    value, tangent = shoal.jvp(both, (X,), (np.ones(2),))
    assert value["regime"].tolist() == REGIMES
    assert tangent["square"].tolist() == [1, 4] and tangent["regime"] is None
    assert shoal.jvp(shoal.kernel(lambda x: (x, "m")), (1.0,), (1.0,))[1] == (1, None)
    value, pullback = shoal.vjp(both, X)
    assert pullback(value)[0].tolist() == (2 * X**3).tolist()


def test_a_graph_gives_each_launchs_strings(device):
    x = shoal.asarray(X.copy(), device)
    with shoal.Graph(device) as graph:
        found = regime(x)
        x *= 5
    with graph.launcher() as run:
        for expected in (REGIMES, ["turbulent"] * 2):
            run.launch()
            assert found.tolist() == expected


def test_a_plugin_gives_strings(tmp_path):
    shoal.plugins.export(tmp_path, {"both": (both, (X,))})
    plugin = shoal.plugins.Registry.load(tmp_path)["both"]
    found = plugin(X)
    assert found["regime"].tolist() == REGIMES
    plugin(X * 5, out=found)
    assert found["regime"].tolist() == ["turbulent"] * 2


def test_a_kept_trace_gives_strings(shared_records, monkeypatch):
    for _ in range(2):
        assert shoal.kernel(lambda x: "low" if x < 1 else "high")(X).tolist() == ["low", "high"]
        monkeypatch.setattr("shoal._kernel.tracing._traced", lambda *_: pytest.fail("traced again"))


def test_with_dask_the_strings_are_lazy():
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    found = regime(da.from_array(X, 1))
    assert "dask.array" in repr(found) and isinstance(found == "laminar", da.Array)
    assert found.compute().tolist() == dask.compute(found)[0].tolist() == found.tolist() == REGIMES
