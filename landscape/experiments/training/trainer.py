"""A game under an update rule: one step at a time, with all the state that resuming needs."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.convolution import channels_last
from landscape.autodiff.evaluator import point_of
from landscape.autodiff.probe import survey
from landscape.autodiff.shortcuts import SHORTCUTS
from landscape.autodiff.substitution import Substitute
from landscape.errors import LandscapeError
from landscape.experiments.settings import Settings
from landscape.experiments.training.minibatches import Minibatches
from landscape.game.batches import map_tensors
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.load import load
from landscape.loading.optimizers import live_optimizers
from landscape.optim import Average, GameOptimizer, set_gradients
from landscape.runtime import derive_seed, reseed
from landscape.sharding import processes, rank, summed


class Trainer:
    """Trains the game's own modules. The first player is the generator and the others are critics."""

    def __init__(self, game: Game, settings: Settings) -> None:
        self.game, self.settings, self.step = game, settings, 0
        found = survey(game, point_of(game, game.snapshot()))
        self.fast = found.fast
        for player in game.players.values():
            for module in (part for part in player.parts if isinstance(part, nn.Module)):
                module.to(game.device)
                if game.mode != "as-is":
                    module.train(game.mode == "train")
        live = game.tensors()
        self.trained = {slot: live[slot] for slot in game.select()}
        for tensor in self.trained.values():
            moved = tensor.data.to(game.device, game.dtype)
            tensor.data = channels_last(moved) if self.fast and moved.ndim == 4 else moved
            tensor.requires_grad_()
        if game.constraints.boxes or game.constraints.simplex:
            raise LandscapeError("This game has bounds or a simplex, which `solve` keeps and `train` would not.")
        bounds = (-settings.clip, settings.clip) if settings.clip else None
        critic = {"lr": settings.lr_d, "steps": settings.critic_steps, "bounds": bounds}
        groups = [
            {"player": name, "params": [live[slot] for slot in game.select(name)]} | (critic if index else {})
            for index, name in enumerate(game.players)
        ]
        self.optimizer = GameOptimizer(groups, settings.optimizer, settings.lr_g, settings.betas)
        self.averages = {"uniform": Average(self.trained.values()), "ema": Average(self.trained.values(), settings.ema)}
        self.batches = Minibatches(game, settings.batch_size, settings.network == "mlp", found.writes_to_batch)

    def advance(self, measure: bool = False) -> dict[str, Tensor]:
        """One iteration. With `measure`, returns each player's first loss and gradient norm in it, on the device."""
        self.step += 1
        reseed(derive_seed(self.game.seed, 2, self.step, rank()), self.game.device)
        measured: dict[str, Tensor] = {}

        def closure() -> None:
            groups = self.optimizer.active
            names = [group["player"] for group in groups]
            batch = next(self.batches)
            with Substitute(SHORTCUTS) if self.fast else nullcontext():
                losses = self.game.evaluate(batch, names)
            set_gradients([losses[name] for name in names], groups)
            if processes() > 1:
                losses = self._share(losses, groups)
            for name, group in zip(names, groups, strict=True):
                if measure and f"loss/{name}" not in measured:
                    norm = nn.utils.get_total_norm([p.grad for p in group["params"] if p.grad is not None])
                    measured.update({f"loss/{name}": losses[name].detach(), f"norm/{name}": norm})

        self.optimizer.step(closure)
        for average in self.averages.values():
            average.update()
        return measured

    @torch.no_grad()
    def _share(self, losses: Mapping[str, Tensor], groups: list[dict[str, Any]]) -> dict[str, Tensor]:
        """Average the gradients and losses over the processes, in one exchange."""
        parameters = [p for group in groups for p in group["params"]]
        pieces = [*(torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in parameters), *losses.values()]
        flat = summed(torch.cat([piece.flatten() for piece in pieces]) * self.batches.share)
        shared = flat.split([piece.numel() for piece in pieces])
        for p, gradient in zip(parameters, shared, strict=False):
            p.grad = torch.empty_like(p).copy_(gradient.view(p.shape))
        return {name: loss[0] for name, loss in zip(losses, shared[len(parameters) :], strict=True)}

    def checkpoint(self, average: str | None = None) -> Checkpoint:
        """The present weights, or one of their averages, with the optimiser's state."""
        weights = {name: dict(own) for name, own in self.game.snapshot().weights.items()}
        for name, own in self._averaged(average).items() if average else ():
            weights[name] |= own
        return Checkpoint(weights, live_optimizers(self.game, [self.optimizer]), self.step, f"step {self.step}")

    def _averaged(self, kind: str) -> dict[str, dict[str, Tensor]]:
        weights: dict[str, dict[str, Tensor]] = {name: {} for name in self.game.players}
        for slot, value in zip(self.trained, self.averages[kind].values, strict=True):
            weights[slot.player][slot.name] = value.cpu().contiguous()
        return weights

    def save(self, path: Path) -> None:
        averages = {kind: self._averaged(kind) for kind in self.averages}
        self.checkpoint().save(path, averages=averages, batches_drawn=self.batches.drawn)

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        self.game.restore(load(self.game, path))
        extras: Mapping[str, Any] = torch.load(path, weights_only=True)
        if "batches_drawn" not in extras:
            raise LandscapeError(f"{path} holds weights only, so training cannot go on from it.")
        self.step, self.batches.drawn = extras["step"], extras["batches_drawn"]
        for slot, p in self.trained.items():
            state = extras["optimizers"][slot.player]["state"][slot.name]
            self.optimizer.state[p] = map_tensors(lambda t: t.to(self.game.device), state)
        for kind, average in self.averages.items():
            values = [extras["averages"][kind][slot.player][slot.name] for slot in self.trained]
            average.load_state_dict({"count": self.step + 1, "values": [v.to(self.game.device) for v in values]})
