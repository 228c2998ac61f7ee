"""The solvers against matrices whose eigenvalues are known."""

import numpy as np
import pytest
import scipy.linalg
import torch
from helpers import assert_same_values, difference_matrix, linear_game, small_gan
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import landscape as ls
from landscape.analysis import eigen
from landscape.linalg import krylov
from landscape.linalg.problem import Problem

SOLVERS = ["krylov", "arpack"]
SCORES = {"LM": np.abs, "LI": lambda v: np.abs(v.imag), "LR": np.real, "SR": lambda v: -v.real}


def quadratic(diagonal, dtype=torch.float64):
    x, diagonal = nn.Parameter(torch.zeros(len(diagonal), dtype=dtype)), torch.tensor(diagonal, dtype=dtype)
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
    np.testing.assert_allclose(SCORES[which](values), np.sort(SCORES[which](exact))[::-1][: len(values)], atol=1e-6)


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from(list(SCORES)), st.booleans())
def test_restarts_keep_values_and_residuals_true(seed, k, which, symmetric):
    matrix = torch.tensor(random_matrix(120, seed))
    matrix = matrix + matrix.T if symmetric else matrix
    which = "LM" if symmetric and which == "LI" else which
    problem = Problem(lambda rows: rows @ matrix.T, 120, k, which, symmetric, 1e-8, 3000, vectors=True)
    values, residuals, vectors = krylov.solve(problem, capacity=30)
    expected = np.sort(SCORES[which](np.linalg.eigvals(matrix)))[::-1]
    np.testing.assert_allclose(SCORES[which](values), expected[: len(values)], atol=1e-5)
    true = np.linalg.norm(vectors.numpy() @ matrix.numpy().T - values[:, None] * vectors.numpy(), axis=1) / np.abs(
        values
    )
    np.testing.assert_allclose(residuals, true, atol=1e-12)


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
    game = linear_game(scipy.linalg.block_diag(np.diag([-40, 30, *np.linspace(-9, 9, 296)]), [[0, 0.6], [-0.6, 0]]))
    assert_same_values(ls.spectrum(game, k=2, which="LI", tol=1e-2).eigenvalues, [0.6j, -0.6j], 1e-2)
    assert not ls.spectrum(game, k=2, which="LI", tol=1e-2, max_products=15).converged


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_null_space_is_not_skipped(solver):
    result = ls.spectrum(quadratic([0.0] * 1800 + list(np.linspace(0.01, 1, 200))), None, 1, "x", "SR", solver=solver)
    assert result.converged
    assert abs(result.eigenvalues[0]) < 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [0, 1e-10, 1e10])
def test_the_scale_does_not_matter_in_float32(solver, scale):
    result = ls.spectrum(quadratic(scale * 0.9 ** np.arange(200), torch.float32), k=3, solver=solver)
    assert result.converged
    np.testing.assert_allclose(result.eigenvalues, scale * 0.9 ** np.arange(3), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [10, 200])
def test_a_small_budget_is_flagged(solver, size):
    result = ls.spectrum(quadratic([1, 0.999, *0.5 ** np.arange(1, size - 1)]), k=2, max_products=3, solver=solver)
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


def test_a_basis_that_cannot_fit_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(eigen, "total_memory", lambda device: 24 * 2**30)
    huge = nn.Parameter(torch.zeros(1).expand(100_000_000))
    with pytest.raises(ls.LandscapeError, match="Lower k"):
        ls.spectrum(ls.Game({"x": huge}, lambda _: pytest.fail("the losses ran")))


def test_a_close_pair_among_crowded_values_is_seldom_skipped():
    values = torch.cat([torch.linspace(1, 0.85, 20), torch.tensor([0.86]), torch.linspace(0.83, -0.5, 3000)])
    expected = values.sort(descending=True).values[:20].numpy()
    problems = (Problem(lambda x: x * values, len(values), 20, "LM", True, 5e-3, seed=seed) for seed in range(20))
    skips = sum(not np.allclose(krylov.solve(problem, 100).values, expected, rtol=5e-3) for problem in problems)
    assert skips <= 3  # stopping at the residual `tol` skips it in 8
