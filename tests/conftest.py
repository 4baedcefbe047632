import functools
import gc
import os
import signal
import zlib

import pytest

import shoal
from shoal._backends.cpu.compiler import CpuCompiler
from shoal._backends.cuda.compiler import CudaCompiler
from shoal._frontend import registry
from shoal._kernel.kept import traces
from shoal._kernel.lifting import families
from shoal._kernel.recent import Recent
from shoal._kernel.tracing import TracedSpecialization
from shoal._primitives import sequences
from shoal._runtime import cache, compiled
from shoal._runtime.devices import cuda_compiler, usual_capability
from tests.passes.watching import watch_passes

watch_passes()
CORE_FUNCTIONS = [*registry.FUNCTIONS]


def pytest_collection_finish():
    """The collector would spend a fifth of the time on what the imports have made."""
    gc.freeze()
    gc.set_threshold(20_000)


@functools.cache
def has_gpu():
    return len(shoal.devices()) > 1


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def records(request, monkeypatch):
    """Tests watch and patch the front end and the passes, which a cached record would skip."""
    if "shared_records" not in request.fixturenames:
        monkeypatch.setattr(cache, "read_record", lambda key: None)


@pytest.fixture(autouse=True)
def constants_anew(monkeypatch):
    """What another test's closure held would make this one's look like a value that changes."""
    monkeypatch.setattr(families, "_families", Recent(128))


@pytest.fixture
def shared_records(tmp_path, monkeypatch):
    """An empty cache that works in full, and keeps even the quickest traces."""
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(traces, "LEAST_SECONDS", 0)
    return tmp_path / "cache"


@pytest.fixture
def core_functions():
    """The registry without what is loaded on demand, which `tests/scientific` covers."""
    return CORE_FUNCTIONS


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, so a test that waits for one would never end."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def small_heap():
    """Hides what other tests have left from the collector, which would take seconds over it."""
    gc.freeze()


@pytest.fixture
def gpu():
    if not has_gpu():
        # Lets a run that is meant for a GPU fail, instead of skipping everything.
        assert not os.environ.get("SHOAL_TEST_GPU"), "no GPU can be used"
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    """Each back end in turn. Without a GPU, the CPU case also compiles its kernels with NVRTC."""
    if request.param == "cuda":
        return request.getfixturevalue("gpu")
    if not has_gpu():
        monkeypatch.setattr(
            TracedSpecialization, "compiled", _also_for_cuda(TracedSpecialization.compiled)
        )
        monkeypatch.setattr(CpuCompiler, "cooperative", _cooperative_for_cuda)
        monkeypatch.setattr(sequences, "_compile", _steps_also_for_cuda(sequences._compile))
    return "cpu"


def _cooperative_for_cuda(_, *description):
    _compile(cuda_compiler().cooperative(*description).source)


def _compile_for_cuda(program):
    _compile(cuda_compiler().generate(program).source)


def _compile(source):
    """NVRTC's front end checks every source. The rest of it is slow, and gets one in eight."""
    if zlib.crc32(source.encode()) % 8:
        with CudaCompiler(usual_capability(), ["--fdevice-syntax-only"])._compiled(source):
            return
    assert compiled.binary(source, cuda_compiler(), "for CUDA").startswith(b"\x7fELF")


def _steps_also_for_cuda(code_for):
    def compile_both(work, device, name):
        if sequences._compiled.get((work, device)) is None:
            _compile_for_cuda(work.lowered(cuda_compiler().routine))
        return code_for(work, device, name)

    return compile_both


def _also_for_cuda(compile_for):
    def compile_both(specialization, device, *settings):
        if (device, *settings) not in specialization._compiled:
            _compile_for_cuda(specialization.program(cuda_compiler(), *settings))
        return compile_for(specialization, device, *settings)

    return compile_both
