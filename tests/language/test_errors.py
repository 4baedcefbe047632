"""What cannot be compiled is refused, with the user's line and a remedy.

In each function the line that the error must show ends in `# here`.
"""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import sympy

import shoal
from tests.language.checks import FLOATS, assert_refused

COUNTER = 0
SHARED = [1.0]
TABLE = np.ones(3)
CASES = []


def refused(says, *args):
    def register(function):
        CASES.append(pytest.param(function, args, says, id=function.__name__))
        return function

    return register


def scale(x, factor=2.0):
    return x * factor


@refused("Call it outside, and pass the result in")
def opening_a_file(x):
    return open("data")  # here


@refused("Do that outside the kernel")
def a_context(x):
    with pytest.raises(ValueError):  # here
        return x


@refused("a statement of its own")
def a_generator_that_is_sent_values(x):
    def echo():
        yield (yield x)  # here

    return sum(echo())


@refused("Did you mean 'scale'?")
def a_misspelt_name(x):
    return scael(x)  # noqa: F821 # here


@refused("Did you mean 'sqrt'?")
def a_misspelt_attribute(x):
    return math.sqr(x)  # here


@refused("Did you mean 'factor'?")
def a_misspelt_argument(x):
    return scale(x, factr=3.0)  # here


@refused("Did you mean 'append'?")
def a_misspelt_method(x):
    [x].apend(x)  # here


@refused("lacks its argument 'x'")
def a_missing_argument(x):
    return scale()  # here


@refused("abs() does not take these arguments")
def too_many_arguments(x):
    return abs(x, 2)  # here


@refused("add it to a shoal.Accumulator")
def assigning_a_global(x):
    global COUNTER
    COUNTER += 1  # here


@refused("Work on a copy")
def changing_a_global_list(x):
    SHARED.append(x)  # here


@refused("Pass a shoal.Row")
def writing_a_table(x):
    TABLE[0] = x  # here


@refused("Only add to it", FLOATS, np.zeros(3))
def reading_an_accumulator(x, total: shoal.Accumulator):
    return total[0]  # here


@refused("takes only += and -=", FLOATS, np.zeros(3))
def multiplying_an_accumulator(x, total: shoal.Accumulator):
    total[0] *= x  # here


@refused("shoal.Vec[n] or shoal.Table")
def indexing_a_number(x):
    return x[0]  # here


@refused("shoal.Vec[n] or shoal.Table")
def unpacking_a_number(x):
    a, b = x  # here
    return a + b


@refused("shoal.Static")
def calling_a_number(x):
    return x(1.0)  # here


@refused("Convert it with int()")
def a_float_index(x):
    return TABLE[x]  # here


@refused("Convert it with int()")
def a_float_bound(x):
    for _ in range(x):  # here
        pass


@refused("Index 3 is out of range")
def a_constant_index_past_the_end(x):
    return (x, x, x)[3]  # here


@refused("3 values cannot be unpacked into 2 names")
def unpacking_too_many(x):
    a, b = x, x, x  # here
    return a + b


@refused("read before it is assigned")
def reading_too_early(x):
    y += x  # noqa: F821 # here
    return y


@refused("write them to an array")
def a_list_of_run_time_length(x):
    return [x * i for i in range(int(x))]  # here


@refused("same form on all paths")
def a_filter_at_run_time(x):  # here
    return [y for y in (x, -x) if y > 0]


@refused("shoal.Row")
def a_list_that_grows_at_run_time(x):
    history = []
    while x < 10:
        x += 1
        history.append(x)  # here
    return x


@refused("Give it the same form")
def a_variable_of_two_forms(x):
    y = (x, x) if x > 0 else x  # here
    return y[0]


@refused("same form")
def returns_of_two_forms(x):  # here
    if x > 0:
        return x, x
    return x


@refused("Return numbers or arrays")
def returning_a_function(x):  # here
    return lambda: x


@refused("Use np.any or np.all")
def the_truth_of_an_array(x):
    return 1.0 if np.array([x, x]) > 0 else 0.0  # here


@refused("do not broadcast")
def mismatched_shapes(x):
    return np.array([x, x]) + TABLE  # here


@refused("make an array with np.array()")
def arithmetic_on_a_list(x):
    return [x, x] * 0.5  # here


@refused("would drop its fraction")
def a_float_into_integers(x):
    v = np.array([0, 0])
    v[0] = x  # here
    return v


@refused(".copy()")
def changing_what_may_be_shared(x):
    a, b = np.zeros(2), np.ones(2)
    chosen = a if x > 0 else b
    chosen[0] = x
    return a + b  # here


@refused("Make it a list")
def an_iterator_used_twice(x):
    pairs = zip((x, x), (1, 2), strict=True)
    first = sum(a * b for a, b in pairs)
    return first + sum(a for a, _ in pairs)  # here


@refused("Compare abs(z) or z.real")
def ordering_complex_numbers(x):
    return x * 1j < 1  # here


@refused("Convert the operands with int()")
def the_bits_of_a_float(x):
    return x & 2  # here


@refused("A power is written **")
def a_caret_for_a_power(x):
    return x ^ 2  # here


@refused("starts as np.zeros((3,))")
def a_sum_of_vectors_that_starts_as_a_number(x):
    force = 0
    for _ in range(int(x)):
        force += TABLE * x  # here
    return force


FRAME = pd.DataFrame({"h": TABLE})


@refused(".to_numpy()")
def a_column_of_a_data_frame(x):
    return np.interp(x, TABLE, FRAME["h"])  # here


@refused("True, False or None")
def an_unknown_way_to_copy(x):
    return np.array([x], copy="never")  # here


@refused("cannot call json.dumps()")
def code_from_the_standard_library(x):
    return json.dumps([x])  # here


@refused("see if math.sqrt() will do")
def a_function_that_math_has_too(x):
    return sympy.sqrt(x)  # here


@refused("shoal.Vec[n]", np.ones((4, 3)))
def the_norm_of_a_vector_without_its_annotation(position):
    return np.linalg.norm(position)  # here


@refused("shoal.Vec[n]", np.ones((4, 3)))
def the_product_of_vectors_without_their_annotation(velocity):
    return 0.5 * np.dot(velocity, velocity)  # here


@refused("reduce the kernel's result")
def the_mean_of_the_batch(x):
    return x - np.mean(x)  # here


@refused("Write it out in a helper")
def a_function_without_a_compiled_form(x):
    return np.roots([x, x])  # here


@refused("write it as a loop")
def endless_recursion(x):
    return endless_recursion(x / 2)  # here


@refused("the limit is 65,536")
def too_long_a_list(x):
    return [x * i for i in list(range(10**9))]  # here


@refused("the limit is 65,536")
def too_much_unrolling_in_all(x):
    for a in ((1.0, 0),) * 300:
        for b in ((2.0, 0),) * 300:  # here
            x += a[0] * b[0]
    return x


@refused("the limit is 65,536")
def too_many_combinations(x):
    return sum(x for _ in itertools.permutations(range(20)))  # here


@refused("at most 16,777,216")
def too_large_an_array(x):
    return np.zeros((5000, 5000)) + x  # here


@refused("does not fit")
def too_large_an_integer(x):
    return int(x) + 2**64  # here


@pytest.mark.parametrize(("function", "args", "says"), CASES)
def test_refusal(function, args, says):
    assert_refused(function, *args, says=says, line="# here")


def test_an_error_in_a_helper_shows_the_calls_that_led_to_it():
    def inner(y):
        return y.shap

    def outer(x):
        return inner(x) + 1

    with pytest.raises(shoal.CompileError) as caught:
        shoal.kernel(outer)(FLOATS)
    lines = [line.strip() for line in str(caught.value).splitlines()]
    assert lines[-3::2] == ["return inner(x) + 1", "return y.shap"]
    assert lines[-2] == f'File "{__file__}", line {inner.__code__.co_firstlineno + 1}, in inner'
