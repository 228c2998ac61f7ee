"""Adversarial training as a game."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.runtime import Device

ATTACK_REACH = 2.5  # the steps together cover this many ε, as in Madry et al. (2018)


def adversarial_game(
    classifier: nn.Module, inputs: Tensor, labels: Tensor, epsilon: float, device: Device = None
) -> Game:
    """Set a `classifier`, which minimises its cross-entropy, against an `attacker` of its inputs.

    The attacker's loss is summed over the inputs, so its rate does not depend on their number.

    Args:
        classifier: Takes the inputs and returns logits.
        inputs: One row for each sample.
        labels: Their class numbers.
        epsilon: How far the attacker may move each entry of an input.
        device: As for `Game`.

    Returns:
        The game.
    """
    if len(inputs) != len(labels) or not len(inputs) or not 0 <= epsilon < torch.inf:
        raise LandscapeError(
            f"Got {len(inputs)} inputs, {len(labels)} labels and epsilon = {epsilon}."
        )
    shifts = nn.Parameter(torch.zeros_like(inputs))

    def losses(batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        samples, classes = batch
        errors = cross_entropy(classifier(samples + shifts), classes, reduction="none")
        return {"classifier": errors.mean(), "attacker": -errors.sum()}

    return Game(
        {"classifier": classifier, "attacker": shifts},
        losses,
        [(inputs, labels)],
        bounds={"attacker": (-epsilon, epsilon)},
        device=device,
    )


def attacked_accuracy(
    classifier: nn.Module, inputs: Tensor, labels: Tensor, epsilon: float, steps: int = 40
) -> float:
    """Measure a classifier under a projected sign-gradient attack.

    Args:
        classifier: It is used as it is, so put it in evaluation mode first if that matters.
        inputs: One row for each sample.
        labels: Their class numbers.
        epsilon: How far each entry of an input may move. With 0 it is the clean accuracy.
        steps: How many steps the attack takes.

    Returns:
        The share of inputs that stay rightly classified all along the attack.
    """
    shifts = torch.zeros_like(inputs)
    is_right = torch.ones_like(labels, dtype=torch.bool)
    step_size = ATTACK_REACH * epsilon / steps
    for _ in range(steps + 1 if epsilon else 1):
        with torch.enable_grad():
            logits = classifier(inputs + shifts.requires_grad_())
            (slope,) = torch.autograd.grad(cross_entropy(logits, labels, reduction="sum"), shifts)
        is_right &= logits.argmax(1) == labels
        shifts = (shifts.detach() + step_size * slope.sign()).clamp(-epsilon, epsilon)
    return float(is_right.float().mean())
