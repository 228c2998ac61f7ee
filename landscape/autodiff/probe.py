"""A first look at a game on a few samples: what it calls, whether it is sound, and whether shortcuts suit it."""

import warnings
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from landscape.autodiff.evaluator import Evaluator, Gradients, Point
from landscape.errors import LandscapeError
from landscape.game.batches import first_rows, map_tensors, tensors_in
from landscape.game.game import Game

FEW_SAMPLES = 4


@dataclass
class Survey:
    batch: Any  # a few samples, or the whole first batch if the losses accept nothing smaller
    others: list[nn.Module]  # every module that the losses call, players or not
    writes_to_batch: bool
    fast: bool = False
    asymmetric: set[str] | None = None  # set by the self-check: players whose own block is no Hessian

    def evaluator(self, game: Game, dtype: torch.dtype | None = None, fast: bool | None = None) -> Evaluator:
        return Evaluator(
            game, dtype or game.dtype, self.fast if fast is None else fast, self.others, self.writes_to_batch
        )


_SURVEYS: WeakKeyDictionary[Game, Survey] = WeakKeyDictionary()


def survey(game: Game, point: Point) -> Survey:
    """Survey `game` the first time it is used."""
    if game not in _SURVEYS:
        try:
            found, gradients = _first_pass(game, point, first_rows(game.batches[0], FEW_SAMPLES))
        except Exception:  # losses may insist on their batch size; any other failure happens again here
            found, gradients = _first_pass(game, point, game.batches[0])
        reached = {slot.player for slot, p in zip(game.select(), gradients.pieces, strict=True) if p is not None}
        for name in game.players.keys() - reached:
            raise LandscapeError(
                f"The loss of {name!r} has no gradient for that player's parameters. `losses` must call the modules "
                "given as players, and not detach them, or run them under no_grad, in their own loss."
            )
        found.fast = _shortcuts_agree(game, point, found)
        _SURVEYS[game] = found
    return _SURVEYS[game]


def _first_pass(game: Game, point: Point, batch: Any) -> tuple[Survey, Gradients]:
    with torch.inference_mode(False):
        used = map_tensors(torch.clone, batch)
    with Evaluator(game, game.dtype, copy_batches=False).held() as evaluator, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*global hooks on modules")  # from compiled modules, which run eagerly
        loan = evaluator.loan
        evaluator.place(point)
        with nn.modules.module.register_module_forward_pre_hook(lambda module, _: loan.adopt(module)):
            gradients = evaluator.gradients(used, 0, game.select())
        pairs = zip(tensors_in(used), tensors_in(batch), strict=True)
        written = any(after._version or not torch.equal(after, before) for after, before in pairs)
        return Survey(batch, list(loan.modules), written), gradients


def _shortcuts_agree(game: Game, point: Point, found: Survey) -> bool:
    def field(fast: bool) -> Tensor:
        with found.evaluator(game, torch.float64, fast).held() as evaluator:
            evaluator.place(point)
            return evaluator.flatten(evaluator.gradients(found.batch, 0, game.select()).pieces, game.select())

    try:
        plain = field(fast=False)
        return bool((field(fast=True) - plain).norm() <= 1e-9 * plain.norm())
    except Exception:  # whatever a layer objects to, the plain path has just worked
        return False
