"""A game under an update rule: one step at a time, with all the state that resuming needs."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.conversions import Conversions
from landscape.autodiff.probe import probe
from landscape.autodiff.sandbox import point_of
from landscape.autodiff.sums import BatchSum
from landscape.errors import LandscapeError
from landscape.experiments.build import optimizer_options
from landscape.experiments.settings import Settings
from landscape.game.batches import convert, map_tensors
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.game.gradients import Received
from landscape.game.layout import Layout
from landscape.game.players import Slot
from landscape.loading.load import load
from landscape.loading.optimizers import live_optimizers
from landscape.optim import Average, GameOptimizer
from landscape.runtime import Stream, derive_seed, reseed
from landscape.sharding import processes, rank
from landscape.torch_internals import overriding

NestedWeights = dict[str, dict[str, Tensor]]


class Trainer:
    """Trains the game's own modules, which it moves to the game's device."""

    def __init__(self, game: Game, settings: Settings) -> None:
        if game.constraints.boxes or game.constraints.simplex:
            raise LandscapeError(
                "This game has bounds or a simplex, which `solve` keeps and `train` would not."
            )
        self.game = game
        self.settings = settings
        self.step = 0
        found = probe(game, point_of(game, game.snapshot().weights))
        self.route = found.route
        parts = [part for player in game.players.values() for part in player.parts]
        modules = [part for part in parts if isinstance(part, nn.Module)]
        for module in modules:
            module.to(game.device)
            if game.mode != "as-is":
                module.train(game.mode == "train")
        is_recurrent = any(isinstance(m, nn.RNNBase) for root in modules for m in root.modules())
        self._avoids_cudnn = is_recurrent and bool(found.penalised)  # it has no second derivative
        self.trained = {slot: tensor for slot, tensor in game.tensors().items() if slot.trained}
        for tensor in self.trained.values():
            tensor.data = self.route.arrange(tensor.data.to(game.device, game.dtype))
        groups = [
            {"player": player, "params": [self.trained[s] for s in game.select(player)], **options}
            for player, options in optimizer_options(game, settings).items()
        ]
        self.optimizer = GameOptimizer(groups, settings.optimizer)
        self.averages = {
            "uniform": Average(self.trained.values()),
            "ema": Average(self.trained.values(), settings.ema),
        }
        # The paper trains its mixture on fixed latents, like the fixed points.
        self.batches = game.training_batches(settings.batch_size, settings.network == "mlp")

    def advance(self, measure: bool = False) -> dict[str, Tensor]:
        """One iteration. With `measure`, it returns each player's first loss and gradient norm."""
        self.step += 1
        seed = derive_seed(self.game.seed, Stream.TRAINING_STEP, self.step, rank())
        reseed(seed, self.game.device)
        measured: dict[str, Tensor] = {}

        def set_gradients() -> None:
            players = [group["player"] for group in self.optimizer.active]
            received = self._receive({s: t for s, t in self.trained.items() if s.player in players})
            for slot, gradient in received.gradients.items():
                self.trained[slot].grad = gradient
            if measure:
                for name, value in _measurements(received, players).items():
                    measured.setdefault(name, value)

        self.optimizer.step(set_gradients)
        for average in self.averages.values():
            average.update()
        return measured

    def _receive(self, parameters: Mapping[Slot, Tensor]) -> Received:
        game = self.game
        batch = map_tensors(
            lambda tensor: convert(tensor, game.device, game.dtype), next(self.batches)
        )
        for parameter in self.trained.values():
            parameter.requires_grad_()
        with self._running():
            received = game.gradients(batch, parameters)
        return received if processes() == 1 else self._shared(received, parameters)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self.route.layers())
            if self.game.device.type == "cuda":
                stack.enter_context(Conversions(self.game.device))
            if self._avoids_cudnn:
                stack.enter_context(overriding(torch.backends.cudnn, "enabled", False))
            yield

    def _shared(self, received: Received, parameters: Mapping[Slot, Tensor]) -> Received:
        """The mean over the processes."""
        shapes = {slot: parameter.shape for slot, parameter in parameters.items()}
        layout = Layout(shapes, self.game.dtype, self.game.device)
        total = BatchSum(layout)
        total.add(received.gradients, self.batches.share, received.losses)
        pieces = layout.unflatten(total.vector())
        gradients = {slot: self.route.arrange(piece) for slot, piece in pieces.items()}
        return Received(gradients, dict(zip(layout.players, total.losses(), strict=True)))

    def checkpoint(self, average: str | None = None) -> Checkpoint:
        """The present weights, or one of their averages, with the optimiser's state."""
        weights = {player: dict(own) for player, own in self.game.snapshot().weights.items()}
        if average is not None:
            for player, own in self._averaged(average).items():
                weights[player] |= own
        optimizers = live_optimizers(self.game, [self.optimizer])
        return Checkpoint(weights, optimizers, self.step, f"step {self.step}")

    def _averaged(self, kind: str) -> NestedWeights:
        weights: NestedWeights = {player: {} for player in self.game.players}
        for slot, value in zip(self.trained, self.averages[kind].values, strict=True):
            weights[slot.player][slot.name] = value.cpu().contiguous()
        return weights

    def save(self, path: Path) -> None:
        averages = {kind: self._averaged(kind) for kind in self.averages}
        self.checkpoint().save(path, averages=averages, batches_drawn=self.batches.drawn)

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        self.game.restore(load(self.game, path))
        saved: Mapping[str, Any] = torch.load(path, weights_only=True)
        if "batches_drawn" not in saved:
            raise LandscapeError(f"{path} holds weights only, so training cannot go on from it.")
        self.step = saved["step"]
        self.batches.drawn = saved["batches_drawn"]
        for slot, parameter in self.trained.items():
            state = saved["optimizers"][slot.player]["state"].get(slot.name, {})
            self.optimizer.state[parameter] = map_tensors(lambda t: t.to(self.game.device), state)
        for kind, average in self.averages.items():
            values = [saved["averages"][kind][slot.player][slot.name] for slot in self.trained]
            average.load_state_dict({"count": self.step + 1, "values": values})


def _measurements(received: Received, players: list[str]) -> dict[str, Tensor]:
    measured = {}
    for player in players:
        if player in received.losses:
            measured[f"loss/{player}"] = received.losses[player]
        own = [gradient for slot, gradient in received.gradients.items() if slot.player == player]
        measured[f"norm/{player}"] = nn.utils.get_total_norm(own)
    return measured
