"""Random graphs, replayed, against the same program run eagerly and on NumPy arrays.

SHOAL_TEST_GRAPHS sets how many are tried.
"""

import os
import random

import numpy as np
import pytest

import shoal
from shoal._runtime.threading_state import not_recording

LENGTH, WIDTH, PRIME = 700, 4, 1009
COLUMNS = [np.s_[:, :2], np.s_[:, 1:3], np.s_[:, 2:], np.s_[:, ::2], np.s_[:, ::-2]]
MEMBERS = "abc"


def mix(a, b, c):
    return (3 * a + b + c) % PRIME


MIX = shoal.kernel(mix)


def program(draw, depth, arrays):
    """A list of statements over some of the arrays."""
    statements = []
    for _ in range(draw.randint(1, 4)):
        kind = draw.choice(
            ["mix", "chain", "scan"] + ["when", "loop", "member", "fork", "embed"] * bool(depth)
        )
        places = [(draw.choice(arrays), draw.choice(COLUMNS)) for _ in range(3)]
        if kind == "fork":
            halves = [arrays[:1], arrays[1:] or arrays][: len(arrays)]
            blocks = [program(draw, depth - 1, half) for half in halves]
        else:
            count = {"when": 2, "loop": 1, "member": 1, "embed": 1}.get(kind, 0)
            blocks = [program(draw, depth - 1, arrays) for _ in range(count)]
        statements.append((kind, places, draw.randrange(3), blocks))
    return statements


class Eager:
    def __init__(self, library, arrays, disabled=()):
        self.library, self.arrays, self.disabled = library, arrays, disabled
        self.mix = MIX if library is shoal else mix

    def block(self, statements):
        for kind, places, number, blocks in statements:
            target, a, b = (self.arrays[at][key] for at, key in places)
            if kind == "mix":
                self.write(target, a, b, number)
            elif kind == "chain":
                self.write(target, self.mix(a, b, 1), self.mix(b, self.mix(a, a, 2), 3), number)
            elif kind == "scan":
                self.write(target, self.library.cumsum(a, axis=0), b, self.library.sum(b))
            else:
                getattr(self, kind)(target, number, *blocks)

    def write(self, target, *args):
        if self.library is shoal:
            self.mix(*args, out=target)
        else:
            target[...] = mix(*args)

    def guard(self, view):
        return self.library.sum(view) % 3

    def when(self, view, _, taken, otherwise):
        self.block(taken if self.guard(view) else otherwise)

    def loop(self, view, number, body):
        for index in range(number + 1):
            if not self.guard(view):
                break
            self.block(body)
            self.write(view, view, index, 1)

    def member(self, _, number, body):
        if MEMBERS[number] not in self.disabled:
            self.block(body)

    def fork(self, _, __, *branches):
        for body in branches:
            self.block(body)

    embed = fork


class Recorder(Eager):
    def when(self, view, _, taken, otherwise):
        with shoal.when(lambda: self.guard(view)) as choice:
            self.block(taken)
        with choice.otherwise():
            self.block(otherwise)

    def loop(self, view, number, body):
        with shoal.loop(lambda: self.guard(view), max_iterations=number + 1) as passes:
            self.block(body)
            self.write(view, view, passes.index, 1)

    def member(self, _, number, body):
        with shoal.member(MEMBERS[number]):
            self.block(body)

    def fork(self, _, __, *branches):
        with shoal.fork() as fork:
            for body in branches:
                with fork.branch():
                    self.block(body)

    def embed(self, view, _, body):
        with not_recording(), shoal.Graph(view.device) as inner:
            self.block(body)
        inner()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHOAL_TEST_GRAPHS", "25"))))
def test_replay_equals_eager(device, seed):
    draw = random.Random(seed)
    statements = program(draw, 3, [0, 1, 2])
    expected = list(np.random.default_rng(seed).integers(PRIME, size=(3, LENGTH, WIDTH)))
    replayed, eager = ([shoal.asarray(each.copy(), device) for each in expected] for _ in range(2))
    with shoal.Graph(batched=replayed) as graph:
        Recorder(shoal, replayed).block(statements)
    with graph.launcher() as run:
        for length in (LENGTH, draw.randrange(LENGTH), draw.choice([0, 1, LENGTH])):
            disabled = [name for name in graph.members if draw.random() < 0.3]
            for name in graph.members:
                run.enable(name, name not in disabled)
            run.resize(length)
            run.launch()
            Eager(np, [each[:length] for each in expected], disabled).block(statements)
            if length == LENGTH and seed < 5 and eager:
                Eager(shoal, eager, disabled).block(statements)
                np.testing.assert_array_equal([each.numpy() for each in eager], expected)
            eager = None
            np.testing.assert_array_equal([each.numpy() for each in replayed], expected)
