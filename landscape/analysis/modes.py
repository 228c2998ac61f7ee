"""The leading eigenvectors of the field, as it is or with a step size for each parameter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.eigen import DEFAULT_TOL, find, is_cheap, posing
from landscape.autodiff.jacobian import Jacobian
from landscape.errors import LandscapeError, require_count
from landscape.linalg import krylov
from landscape.results.spectrum import sign_margins

WHOLE = 256  # a cheap game with no more parameters than this gets all of its eigenvalues
SEARCH_PRODUCTS = 60  # for a mode at an edge of the spectrum that the leading ones do not show


@dataclass
class Modes:
    """Converged eigenpairs of √P·J·√P, which has the eigenvalues of P·J. The `leading` first are by modulus."""

    operator: Jacobian
    root: Tensor | float
    values: np.ndarray
    residuals: np.ndarray
    vectors: Tensor
    leading: int

    @property
    def complete(self) -> bool:
        return self.leading == self.operator.shape[0]

    @property
    def margins(self) -> np.ndarray:
        return sign_margins(self.values, self.residuals, self.operator.dtype)

    def product(self, rows: Tensor) -> Tensor:
        return self.operator.apply(rows * self.root) * self.root

    def add(self, k: int, which: str, label: str, max_products: int | None = None) -> int:
        """Solve for more modes, and keep the converged ones that are new. Returns how many those are."""
        with posing(self.operator, k, which, max_products=max_products, label=label) as problem:
            problem.product, problem.vectors = self.product, True
            values, residuals, vectors = find(self.operator, problem)
        assert vectors is not None
        known = np.abs(values[:, None] - self.values) <= DEFAULT_TOL * np.abs(values[:, None])
        new = (residuals <= DEFAULT_TOL) & ~known.any(1)
        self.values, self.residuals = np.append(self.values, values[new]), np.append(self.residuals, residuals[new])
        self.vectors = torch.cat([self.vectors, vectors[torch.from_numpy(new)]])
        return int(new.sum())

    @cached_property
    def by_player(self) -> tuple[np.ndarray, dict[str, int]]:
        """The operator on the span of each player's parts of the modes, and each player's dimension there.

        Rules that update the players in turn need this much; with all the modes it is the whole operator.
        """
        game, slots = self.operator.evaluator.game, self.operator.slots
        sizes = {name: game.size(s for s in slots if s.player == name) for name in game.players}
        upper = self.vectors[torch.from_numpy(self.values.imag >= 0)]
        bases = []
        for part in torch.cat([upper.real, upper.imag]).split(list(sizes.values()), dim=1):
            if self.complete:
                bases.append(torch.eye(part.shape[1]).to(part))
                continue
            weights, mixes = torch.linalg.eigh(part.double() @ part.double().T)
            kept = weights > 1e-6 * weights.max()
            bases.append((mixes[:, kept] / weights[kept].sqrt()).T.to(part) @ part)
        basis = torch.block_diag(*bases)
        with self.operator.evaluator.held():
            reduced = torch.cat([basis @ self.product(rows).T for rows in basis.split(8)], dim=1)
        return reduced.double().cpu().numpy(), {name: len(own) for name, own in zip(sizes, bases, strict=True)}


def leading_modes(operator: Jacobian, k: int, rates: Tensor | None = None, label: str = "", edge: bool = True) -> Modes:
    """The top `k` by modulus, or all of a small game's. With `edge`, also the one of least real part."""
    require_count("k", k)
    size, game = operator.shape[0], operator.evaluator.game
    none = torch.zeros(0, size, dtype=game.dtype.to_complex(), device=game.device)
    modes = Modes(operator, 1.0 if rates is None else rates.sqrt(), np.zeros(0, complex), np.zeros(0), none, 0)
    whole = krylov.is_tiny(size, k) or (size <= WHOLE and is_cheap(operator))
    modes.leading = modes.add(size if whole else k, "LM", label)
    if not modes.leading:
        raise LandscapeError("No eigenvalue of the Jacobian converged. `spectrum` shows the residuals.")
    if edge and not modes.complete and not (modes.values.real < -modes.margins).any():
        modes.add(1, "SR", label, None if is_cheap(operator) else SEARCH_PRODUCTS)
    return modes
