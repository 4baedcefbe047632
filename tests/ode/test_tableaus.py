"""The order conditions of Runge-Kutta coefficients, one for each rooted tree."""

import numpy as np
import pytest

from shoal.ode._methods import vern9_coefficients as vern9

STAGE_COUNT = 21


def padded(rows):
    return np.array([[*row, *[0] * (STAGE_COUNT - len(row))] for row in rows])


MATRIX = padded([(), *vern9.STAGES, vern9.WEIGHTS, *vern9.DENSE_STAGES])


def rooted_trees(most):
    """Each tree's order, its density, and its elementary weight at each stage.

    A tree is a smaller one with one more branch, which is listed no earlier than its others.
    """
    trees = [(1, 1, np.ones(STAGE_COUNT), 0)]
    for order in range(2, most + 1):
        trees += [
            (order, density // size * branch[1] * order, weights * (MATRIX @ branch[2]), place)
            for size, density, weights, last in trees
            for place, branch in enumerate(trees)
            if size + branch[0] == order and place >= last
        ]
    return [np.array(column) for column in zip(*trees, strict=True)][:3]


ORDERS, DENSITIES, ELEMENTARY_WEIGHTS = rooted_trees(10)


def order_of(weights, theta=1.0, rounding=1e-14):
    defects = ELEMENTARY_WEIGHTS @ weights - theta**ORDERS / DENSITIES
    return ORDERS[np.abs(defects) > rounding].min() - 1


def test_every_rooted_tree_is_listed_once():
    assert np.bincount(ORDERS)[1:].tolist() == [1, 1, 2, 4, 9, 20, 48, 115, 286, 719]


def test_vern9_nodes_are_the_sums_of_their_rows():
    nodes = [0, *vern9.NODES, 1, *vern9.DENSE_NODES]
    np.testing.assert_allclose(MATRIX.sum(axis=1), nodes, rtol=0, atol=2e-14)


def test_vern9_is_a_pair_of_orders_9_and_8():
    weights, errors = padded([vern9.WEIGHTS, vern9.ERRORS])
    assert (order_of(weights), order_of(weights - errors)) == (9, 8)


@pytest.mark.parametrize("theta", [0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
def test_vern9_interpolant_has_order_8(theta):
    rise, (start, end) = MATRIX[16], np.eye(STAGE_COUNT)[[0, 16]]
    terms = [rise, start - rise, 2 * rise - start - end, *padded(vern9.DENSE)]
    factors = np.cumprod([theta, 1 - theta] * 4)
    assert order_of(factors @ terms, theta, rounding=1e-13) == 8
