"""Spectra of games whose eigenvalues are known."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
from helpers import (
    assert_same_values,
    difference_matrix,
    linear_game,
    parameter,
    small_gan,
)
from torch import nn

import landscape as ls

SOLVERS = ["krylov", "arpack"]


SCORES = {"LM": np.abs, "LI": lambda v: np.abs(v.imag), "LR": np.real, "SR": lambda v: -v.real}


def quadratic(diagonal, dtype=torch.float64):
    x, diagonal = (
        nn.Parameter(torch.zeros(len(diagonal), dtype=dtype)),
        torch.tensor(diagonal, dtype=dtype),
    )
    return ls.Game({"x": x}, lambda _: {"x": (diagonal * x * x).sum() / 2})


def random_matrix(size, seed):
    return np.random.default_rng(seed).normal(size=(size, size)) * 0.97 ** np.arange(size)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("which", SCORES)
@pytest.mark.parametrize("k", [1, 6])
def test_each_order_with_whole_pairs(which, solver, k):
    matrix = random_matrix(150, 0)
    exact = np.linalg.eigvals(matrix)
    result = ls.spectrum(linear_game(matrix), k=k, which=which, solver=solver)
    values = result.eigenvalues
    assert result.converged
    assert len(values) in (k, k + 1)
    assert_same_values(values, values.conj(), 1e-12)
    np.testing.assert_allclose(
        SCORES[which](values), np.sort(SCORES[which](exact))[::-1][: len(values)], atol=1e-6
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("player", [None, "generator", "discriminator"])
def test_a_gan_matches_its_finite_difference_matrix(solver, player):
    game = small_gan(loss="wgan-gp")
    block = {None: slice(0, 81), "generator": slice(0, 44), "discriminator": slice(44, 81)}[player]
    exact = np.linalg.eigvals(difference_matrix(game)[block, block])
    values = ls.spectrum(game, k=5, player=player, solver=solver).eigenvalues
    assert_same_values(values, exact[np.argsort(-np.abs(exact))[: len(values)]], 1e-5)
    assert np.iscomplexobj(values) == (player is None)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_bilinear_game_has_only_plus_and_minus_i(solver):
    result = ls.spectrum(linear_game(np.kron([[0, 1], [-1, 0]], np.eye(50))), k=6, solver=solver)
    assert_same_values(result.eigenvalues, [1j, -1j])


def test_repeated_values_of_a_short_krylov_space_are_all_found():
    result = ls.spectrum(quadratic([3.0] * 4 + [1.0] * 200), k=6, player="x")
    np.testing.assert_allclose(result.eigenvalues, [3, 3, 3, 3, 1, 1])


def test_modulus_can_miss_the_rotation_that_the_imaginary_order_finds():
    game = linear_game(scipy.linalg.block_diag(np.diag(np.arange(2.0, 100)), [[0, 1], [-1, 0]]))
    assert not ls.spectrum(game, k=4).eigenvalues.imag.any()
    assert_same_values(ls.spectrum(game, k=2, which="LI").eigenvalues, [1j, -1j])


def test_large_real_values_do_not_end_the_search_for_rotation():
    game = linear_game(
        scipy.linalg.block_diag(np.diag([-40, 30, *np.linspace(-9, 9, 296)]), [[0, 0.6], [-0.6, 0]])
    )
    assert_same_values(
        ls.spectrum(game, k=2, which="LI", tol=1e-2).eigenvalues, [0.6j, -0.6j], 1e-2
    )
    assert not ls.spectrum(game, k=2, which="LI", tol=1e-2, max_products=15).converged


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_null_space_is_not_skipped(solver):
    result = ls.spectrum(
        quadratic([0.0] * 1800 + list(np.linspace(0.01, 1, 200))), None, 1, "x", "SR", solver=solver
    )
    assert result.converged
    assert abs(result.eigenvalues[0]) < 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [0, 1e-10, 1e10])
def test_the_scale_does_not_matter_in_float32(solver, scale):
    result = ls.spectrum(
        quadratic(scale * 0.9 ** np.arange(200), torch.float32), k=3, solver=solver
    )
    assert result.converged
    np.testing.assert_allclose(result.eigenvalues, scale * 0.9 ** np.arange(3), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [10, 200])
def test_a_small_budget_is_flagged(solver, size):
    result = ls.spectrum(
        quadratic([1, 0.999, *0.5 ** np.arange(1, size - 1)]), k=2, max_products=3, solver=solver
    )
    assert not result.converged
    assert result.products <= 3
    assert len(result.residuals) == len(result.eigenvalues)
    assert "NOT CONVERGED" in result.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 82}, "too large.*81"),
        ({"k": 0}, "at least 1"),
        ({"which": "SM"}, "LM, LI, LR, SR"),
        ({"player": "critic"}, "generator, discriminator"),
        ({"player": "generator", "which": "LI"}, "real eigenvalues"),
        ({"tol": 0}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.spectrum(small_gan(), **options)


def test_the_spread_shrinks_with_the_sample_and_a_seed_repeats():
    game = small_gan(rows=20_000, batch_size=4096)
    few, again, many = (
        ls.spread(game.replace(samples=n), k=2, player="discriminator") for n in (32, 32, 4096)
    )
    assert np.array_equal(few.eigenvalues, again.eigenvalues)
    assert (many.std < few.std / 3).all()


def test_the_spread_covers_the_populations_eigenvalue():
    generator, critic, data = (
        nn.Linear(1, 1, bias=False).double(),
        nn.Linear(1, 1, bias=False).double(),
        torch.randn(10**6, 1),
    )
    nn.init.ones_(generator.weight)  # the least-squares critic's Hessian is E[real²] + E[fake²] = 2
    found = [
        ls.spread(
            ls.gan(generator, critic, data, "lsgan", 1, 100, seed=s),
            draws=4,
            player="discriminator",
            check=False,
        )
        for s in range(40)
    ]
    misses = np.array([abs(s.mean[0] - 2) / (s.std[0] / 2) for s in found])
    assert np.mean(misses < scipy.stats.t.ppf(0.9, 3)) == pytest.approx(0.8, abs=0.13)


def test_attribution_matches_the_finite_difference_matrix():
    game = small_gan(loss="wgan-gp")
    matrix, found = difference_matrix(game), ls.attribution(game, k=3)
    values, vectors = np.linalg.eig(matrix)
    for index, value in enumerate(found.eigenvalues):
        squares = np.abs(vectors[:, np.abs(values - value).argmin()]) ** 2
        assert found.player_share["generator"][index] == pytest.approx(squares[:44].sum(), abs=1e-6)
        assert found.layer_share["discriminator.2"][index] == pytest.approx(
            squares[74:].sum(), abs=1e-6
        )
    sizes = [np.linalg.norm(matrix + sign * matrix.T, 2) / 2 for sign in (-1, 1)]
    assert [found.skew, found.symmetric] == pytest.approx(sizes, rel=1e-2)


def test_the_density_has_the_spectrums_range_and_masses():
    diagonal = torch.cat([torch.linspace(-1.1, -0.9, 1000), torch.linspace(2, 3, 3000)]).double()
    x = parameter(*[0] * 4000)
    found = ls.density(ls.Game({"x": x}, lambda _: {"x": (diagonal * x * x).sum() / 2}), player="x")
    assert found.weights[found.nodes < 0].sum() == pytest.approx(0.25, abs=0.02)
    assert [found.nodes[0], found.nodes[-1], found.weights.sum()] == pytest.approx(
        [-1.1, 3, 1], abs=0.02
    )
