"""Adversarial training as a game."""

import torch
from torch import Tensor, nn

from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.runtime import Device


def adversarial_game(
    classifier: nn.Module, inputs: Tensor, labels: Tensor, epsilon: float, device: Device = None
) -> Game:
    """The `classifier` minimises its cross-entropy, and the `attacker` moves each input by up to `epsilon` per entry.

    The attacker's loss is summed over the inputs, so that its rate does not depend on their number.
    """
    if len(inputs) != len(labels) or not len(inputs) or not 0 <= epsilon < torch.inf:
        raise LandscapeError(f"Got {len(inputs)} inputs, {len(labels)} labels and epsilon = {epsilon}.")
    shifts = nn.Parameter(torch.zeros_like(inputs))

    def losses(batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        errors = nn.functional.cross_entropy(classifier(batch[0] + shifts), batch[1], reduction="none")
        return {"classifier": errors.mean(), "attacker": -errors.sum()}

    players = {"classifier": classifier, "attacker": shifts}
    return Game(players, losses, [(inputs, labels)], bounds={"attacker": (-epsilon, epsilon)}, device=device)  # type: ignore[arg-type]
