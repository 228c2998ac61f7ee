"""The solver against matrices whose eigenvalues are known."""

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st

from landscape import memory
from landscape.linalg import krylov
from landscape.linalg.eigenpairs import SCORES, Request
from landscape.linalg.operators import Dense, Scaled, SkewPart, SymmetricPart, Transposed


def random_matrix(size, seed):
    return np.random.default_rng(seed).normal(size=(size, size)) * 0.97 ** np.arange(size)


def is_right(pairs, exact, request):
    expected = np.sort(SCORES[request.which](exact))[::-1][: len(pairs.values)]
    allowed = 2 * request.tol * np.abs(pairs.values) + 1e-7
    return bool(np.all(np.abs(SCORES[request.which](pairs.values) - expected) <= allowed))


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from(list(SCORES)), st.booleans())
def test_restarts_keep_values_and_vectors_true(seed, k, which, symmetric):
    matrix = random_matrix(120, seed)
    matrix = matrix + matrix.T if symmetric else matrix
    request = Request(k, "LM" if symmetric and which == "LI" else which, 1e-8, 3000, vectors=True)
    pairs = krylov.solve(Dense(torch.tensor(matrix)), request, capacity=30)
    assert is_right(pairs, np.linalg.eigvals(matrix), request)
    vector = pairs.vectors[0].numpy() + (
        1j * pairs.vectors[1].numpy() if pairs.values[0].imag else 0
    )
    np.testing.assert_allclose(matrix @ vector, pairs.values[0] * vector, atol=1e-6)


def repeated(seed):
    """A linear layer with ten outputs under a squared error has each curvature ten times."""
    return np.diag(np.repeat(np.random.default_rng(seed).uniform(0.1, 1, 30) ** 3, 10)), "LM"


def crowded(seed):
    return np.diag([*np.linspace(1, 0.85, 20), 0.86, *np.linspace(0.83, -0.5, 400)]), "LM"


def slow_rotation(seed):
    rng = np.random.default_rng(seed)
    blocks = [
        [[a, b], [-b, a]] for a, b in zip(rng.normal(0, 3, 100), 0.9 ** np.arange(100), strict=True)
    ]
    return scipy.linalg.block_diag(*blocks), "LI"


@pytest.mark.parametrize("make", [repeated, crowded, slow_rotation])
def test_converged_is_true_when_it_is_claimed(make):
    claims = []
    for seed in range(20):
        matrix, which = make(seed)
        request = Request(20 if which == "LM" else 6, which, 5e-3, 600, seed)
        pairs = krylov.solve(Dense(torch.tensor(matrix)), request)
        if pairs.converged:
            claims.append(is_right(pairs, np.linalg.eigvals(matrix), request))
    assert len(claims) >= 15
    assert sum(claims) >= 0.95 * len(claims)


def test_a_basis_that_does_not_fit_lives_in_a_file(monkeypatch, caplog):
    monkeypatch.setattr(memory, "free_memory", lambda device: 1000)
    matrix, request = random_matrix(120, 0), Request(4)
    with caplog.at_level("INFO"):
        assert is_right(
            krylov.solve(Dense(torch.tensor(matrix)), request), np.linalg.eigvals(matrix), request
        )
    assert "temporary file" in caplog.text


@pytest.mark.parametrize("transpose", [False, True])
def test_the_forms_of_an_operator(transpose):
    matrix, (left, right, shift) = torch.randn(5, 5), torch.randn(3, 5)
    operator = Dense(matrix)
    for form, expected in (
        (Transposed(operator), matrix.T),
        (SymmetricPart(operator), (matrix + matrix.T) / 2),
        (SkewPart(operator), (matrix - matrix.T) / 2),
        (Scaled(operator, left, right, shift), left[:, None] * matrix * right + shift.diag()),
    ):
        torch.testing.assert_close(
            form.multiply(torch.eye(5), transpose), expected if transpose else expected.T
        )
