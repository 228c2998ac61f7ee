"""The Jacobian on a small space that holds the leading modes and keeps the players apart.

A rule that updates the players in turn, or treats some parameters differently, does not act on each
eigenvector alone. It acts on the span of each group's part of them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.modes import Modes
from landscape.analysis.update_rule import UpdateRule
from landscape.game.players import Slot
from landscape.optim.linearised import Block, Dynamics

# A group's part of a mode counts if it holds this share of the largest part's squared length.
# Smaller parts are the solver's error.
SMALLEST_PART = 1e-6

Group = tuple[Slot, ...]


@dataclass
class _Basis:
    """Orthonormal vectors within some spans: these mixtures of the modes' rows, or unit vectors."""

    spans: list[slice]
    mixtures: Tensor | None

    def __len__(self) -> int:
        if self.mixtures is None:
            return sum(span.stop - span.start for span in self.spans)
        return len(self.mixtures)


class Reduction:
    def __init__(self, modes: Modes) -> None:
        self.modes = modes
        self.layout = modes.linearisation.layout
        self._matrices: dict[frozenset[Group], tuple[np.ndarray, dict[Group, np.ndarray]]] = {}

    def matrix(self, rule: UpdateRule) -> tuple[np.ndarray, list[Block]]:
        """The reduced matrix, and its blocks in the order of the players' turns."""
        slots_by_kind: dict[Dynamics, list[Slot]] = {}
        for player in rule.steps:
            for slot in self.layout:
                if slot.player == player:
                    slots_by_kind.setdefault(rule.dynamics(slot), []).append(slot)
        groups = {tuple(slots): dynamics for dynamics, slots in slots_by_kind.items()}
        if frozenset(groups) not in self._matrices:
            self._matrices[frozenset(groups)] = self._project(list(groups))
        matrix, places = self._matrices[frozenset(groups)]
        order = np.concatenate([places[group] for group in groups])
        blocks = [Block(len(places[group]), dynamics) for group, dynamics in groups.items()]
        return matrix[np.ix_(order, order)], [block for block in blocks if block.size]

    def _rows(self) -> list[Tensor]:
        return [row for mode in self.modes for row in mode.rows]

    def _basis(self, group: Group) -> _Basis:
        spans = [self.layout.spans[slot] for slot in group]
        if self.modes.complete:
            return _Basis(spans, None)
        gram = torch.stack([self._overlaps(row, spans) for row in self._rows()])
        weights, mixtures = torch.linalg.eigh(gram)
        kept = weights > SMALLEST_PART * weights.max()
        return _Basis(spans, (mixtures[:, kept] / weights[kept].sqrt()).T)

    def _overlaps(self, vector: Tensor, spans: list[slice]) -> Tensor:
        """With each of the modes' rows, within the spans."""
        rows = self._rows()
        overlaps = torch.zeros(len(rows), dtype=torch.float64)
        for span in spans:
            piece = vector[span].to(rows[0].device, torch.float64)
            overlaps += torch.stack([row[span].double() @ piece for row in rows]).cpu()
        return overlaps

    def _vector(self, basis: _Basis, index: int) -> Tensor:
        vector = self.layout.zeros()
        if basis.mixtures is None:
            positions = [p for span in basis.spans for p in range(span.start, span.stop)]
            vector[positions[index]] = 1
            return vector
        for weight, row in zip(basis.mixtures[index].tolist(), self._rows(), strict=True):
            for span in basis.spans:
                vector[span].add_(row[span].to(vector.device), alpha=weight)
        return vector

    def _coordinates(self, basis: _Basis, vector: Tensor) -> Tensor:
        if basis.mixtures is None:
            return torch.cat([vector[span] for span in basis.spans]).cpu().double()
        return basis.mixtures @ self._overlaps(vector, basis.spans)

    def _project(self, groups: list[Group]) -> tuple[np.ndarray, dict[Group, np.ndarray]]:
        bases = [self._basis(group) for group in groups]
        linearisation = self.modes.linearisation
        jacobian = linearisation.reporting_jacobian()
        operator = linearisation.scaled(jacobian)
        rows = []
        with jacobian.evaluator.opened():
            for basis in bases:
                for index in range(len(basis)):
                    product = operator.multiply(self._vector(basis, index)[None], transpose=True)[0]
                    rows.append(torch.cat([self._coordinates(other, product) for other in bases]))
        ends = np.cumsum([len(basis) for basis in bases])
        places = np.split(np.arange(ends[-1]), ends[:-1])
        return torch.stack(rows).numpy(), dict(zip(groups, places, strict=True))
