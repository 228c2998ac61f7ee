"""Tries a run's predicted step limits for real, by training on from its last checkpoint."""

import argparse

import numpy as np

import landscape as ls
from landscape.experiments.training.build import build_game
from landscape.experiments.training.trainer import Trainer

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("run")
options.add_argument("--rules", nargs="+", help="by default the run's own")
options.add_argument("--factors", nargs="+", type=float, default=[0.8, 1.25])
options.add_argument("--steps", type=int, default=300)
options.add_argument("--samples", type=int, help="for images: how many to predict and measure on")
options = options.parse_args()

run = ls.Run(options.run)
game = run.game(samples=options.samples)
end = ls.load(game, run)
print(f"{run}: ‖v‖ = {ls.field(game, end).norm():.3g}")
for rule in options.rules or [run.settings.optimizer]:
    predicted = ls.stability(game, end, rule, k=10)
    print(predicted)
    for factor in options.factors:
        lr_g, lr_d = (factor * rate for rate in predicted.max_lr.values())
        settings = run.settings.model_copy(update={"optimizer": rule, "lr_g": lr_g, "lr_d": lr_d})
        trainer = Trainer(build_game(settings), settings)
        trainer.restore(run.checkpoint(run.steps[-1]))
        norms = []
        for step in range(1, options.steps + 1):
            trainer.advance()
            if step % (options.steps // 10) == 0:
                norms.append(float(ls.field(game, trainer.checkpoint()).norm()))
        moved = float((game.flatten(trainer.checkpoint()) - game.flatten(end)).norm())
        print(f"  at {factor} × the limit: median ‖v‖ {np.median(norms):.3g}, most {max(norms):.3g}; moved {moved:.3g}")
