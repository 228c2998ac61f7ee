"""The predicted limit of plain alternating steps, beside the rate at which training oscillates.

Training goes on from a run's last checkpoint, on minibatches. It oscillates when each step mostly
undoes the one before: the median cosine between them is below −0.5.
"""

import numpy as np
import torch
from common import add_cases, header, open_case, parser, row

import landscape as ls
from landscape.experiments.settings import resolve
from landscape.experiments.training.trainer import Trainer

RULE = "alt-gda"
FACTORS = 2.0 ** np.arange(-1.5, 2, 0.5)
OSCILLATING = -0.5


def cosine_between_steps(case, rate, steps):
    case.game.restore(case.end)
    batch_size = min(case.game.batch_size, 256)
    rule = {"optimizer": RULE, "lr": rate, "critic_steps": 1, "batch_size": batch_size}
    trainer = Trainer(case.game, resolve({"dataset": "mog"} | rule))
    weights = []
    for _ in range(steps):
        trainer.advance()
        weights.append(case.game.flatten(case.game.snapshot()))
    moves = torch.stack(weights).diff(dim=0)
    cosines = torch.cosine_similarity(moves[1:], moves[:-1])
    return float(cosines.nan_to_num(-1).median())


def main():
    arguments = parser(__doc__)
    add_cases(arguments, ["mog-nsgan", "mnist-nsgan", "cifar10-nsgan", "mnist-wgan-gp"])
    arguments.add_argument("--samples", type=int, default=128)
    arguments.add_argument("--steps", type=int, default=30)
    options = arguments.parse_args()
    factors = [f"{factor:.2g}×" for factor in FACTORS]
    header("Run", "Pointwise limit", "With kinks", "Oscillates from", *factors)
    for name in options.cases:
        case = open_case(name, options)
        game = case.on(options.samples)
        once = dict.fromkeys(game.players, 1)
        pointwise, predicted = (
            ls.stability(game, case.end, RULE, 1.0, steps=once, k=4, kinks=kinks, progress=False)
            for kinks in (False, True)
        )
        rates = FACTORS * predicted.max_lr_scale
        cosines = np.array([cosine_between_steps(case, rate, options.steps) for rate in rates])
        onset = rates[cosines < OSCILLATING][:1]
        row(
            case.name,
            f"{pointwise.max_lr_scale:.2g}",
            f"{predicted.max_lr_scale:.2g}" + ("" if predicted.confirmed else " (not borne out)"),
            f"{onset[0]:.2g}" if len(onset) else "none of these",
            *(f"{cosine:.2f}" for cosine in cosines),
        )


if __name__ == "__main__":
    main()
