"""What the language tests share."""

import numpy as np
import pytest

import shoal
from tests.support import assert_identical, interpreted

FLOATS = np.array([-7.5, -2.5, -1.0, -0.3, 0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 9.75, 100.0])
INTS = np.arange(-3, 10)


def exact(function, device, **options):
    return shoal.kernel(function, device=device, math="exact", **options)


def assert_as_python(function, device, *args):
    """The compiled function gives, bit for bit, what the interpreter gives."""
    kernel = exact(function, device)
    with np.errstate(all="ignore"):
        expected = interpreted(kernel, *args)
    assert_identical(kernel(*args), expected)


def assert_refused(function, *args, says, line):
    """Compiling fails with a message that has the phrase `says` and shows the source `line`."""
    with pytest.raises(shoal.CompileError) as caught:
        shoal.kernel(function)(*args or [FLOATS])
    message = str(caught.value)
    assert says in message
    assert line in message.splitlines()[-1]
    assert "_frontend" not in message
