"""The measured field in a plane."""

import numpy as np
import pytest
import torch
from helpers import linear_game, parameter, point
from hypothesis import given
from hypothesis import strategies as st

import landscape as ls


@given(st.floats(0, 3), st.floats(-3, 3))
def test_the_circulation_of_a_linear_field(a, b):
    found = ls.portrait(linear_game([[a, b], [-b, a]]), point(1, 2), directions=np.eye(2))
    assert found.circulation == pytest.approx(-2 * b, abs=1e-8)
    np.testing.assert_allclose(found.field[2, 2], [a + 2 * b, 2 * a - b], atol=1e-12)


def test_plain_minimisation_has_a_bump_and_no_circulation():
    game = linear_game([[1, 0], [0, 1000]])
    path = ls.path_angle(game, point(-1, 0.02), point(-0.1, -0.001))
    found = ls.diagnose(game, point(-0.1, -0.001), point(-1, 0.02))
    assert path.bump.height > 0.9
    assert "is rotation" not in path.summary()
    assert (found.answers["rotation"], found.portrait.rotates) == ("no", False)


def test_the_default_plane_is_the_rotating_modes():
    matrix = np.diag([9.0, 1, 1, 7])
    matrix[1, 2], matrix[2, 1] = 3, -3
    found = ls.portrait(linear_game(matrix))
    assert (abs(found.circulation), found.eigenvalues[0]) == pytest.approx((6, 1 + 3j))


def test_the_plane_of_the_displacements():
    found = ls.portrait(linear_game([[0, 1], [-1, 0]]), point(1, -1), start=point(0, 0))
    assert found.circulation == pytest.approx(2)


@pytest.mark.parametrize("mean", [0, 3])
def test_circulation_that_noise_could_give_is_not_claimed(mean):
    x, y = parameter(0), parameter(0)
    strengths = mean + torch.tensor([1.0, -1, 2, -2, 0.5, -0.3], dtype=torch.float64)
    game = ls.Game(
        {"x": x, "y": y}, lambda b: {"x": b * x * y, "y": -b * x * y}, list(strengths[:, None])
    )
    found = ls.portrait(game, directions=np.eye(2))
    assert found.circulation_se == pytest.approx(2 * float(strengths.std()) / 6**0.5)
    assert found.rotates == bool(mean)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directions": [[1, 0], [2, 0]]}, "not parallel"),
        ({"directions": [[1], [2]]}, "2 numbers"),
        ({"start": point(0, 1)}, "has not moved"),
        ({"radius": 0}, "positive"),
    ],
)
def test_bad_planes_are_named(options, message):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.portrait(linear_game(np.eye(2)), **options)


def test_rotation_is_found_beneath_many_stiffer_modes():
    stiff, soft = np.geomspace(8000, 600, 10), np.linspace(1, 50, 288)
    matrix = np.diag([*stiff, *soft, 100.0, 100.0])
    matrix[-2, -1], matrix[-1, -2] = 300, -300
    assert abs(ls.portrait(linear_game(matrix)).circulation) == pytest.approx(600, rel=1e-3)
