"""A quick test, on a few samples in float64, that autograd's Jacobian is the derivative of the field."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.evaluator import Evaluator, Point
from landscape.autodiff.field import require_finite
from landscape.autodiff.graph import FieldGraph
from landscape.autodiff.probe import Survey, survey
from landscape.errors import DerivativeError, LandscapeError, cause
from landscape.game.batches import map_tensors, tensors_in
from landscape.game.game import Game

TOLERANCE = 1e-4
# A difference that straddles a ReLU's kink is far off, but the next one, with another step and direction,
# is not. A wrong derivative fails them all.
STEPS = (1e-8, 1e-9, 1e-7, 1e-5, 1e-10)
JITTER = 1e-3  # moves the test off kinks and symmetries that the point itself may sit on


def self_check(game: Game, point: Point, found: Survey) -> set[str]:
    """Raise unless the Jacobian can be trusted. Returns the players whose own block is rightly asymmetric.

    That happens when a loss stops the gradient of its own player, as a straight-through estimator does.
    """
    try:
        return _Trial(game, point, found).run()
    except _Mismatch as mismatch:
        raise DerivativeError(f"Self-check failed: {mismatch} {_suspect(game, point, found)}") from None
    except (RuntimeError, TypeError) as error:
        raise DerivativeError(
            f"The self-check cannot run this game in float64 ({cause(error)}). `check=False` skips it."
        ) from error


class _Mismatch(Exception):
    pass


class _Trial:
    def __init__(self, game: Game, point: Point, found: Survey) -> None:
        self.game, self.batch, self.slots = game, found.batch, game.select()
        self.plain = found.evaluator(game, torch.float64, fast=False)
        self.actual = found.evaluator(game, torch.float64)
        self.random = torch.Generator().manual_seed(0)
        self.centre = {slot: t.double() if t.is_floating_point() else t for slot, t in point.items()}
        sizes = [float(self.centre[slot].square().mean().sqrt().nan_to_num()) for slot in self.slots]
        self.scales = [max(size, 0.01 * max(sizes)) or 1.0 for size in sizes]
        self.field = self._field(jittered := self._moved(self._direction(), JITTER))
        if self.field.isfinite().all():
            self.centre = jittered
        else:
            self.field = self._field(self.centre, strict=True)
        self.vectors = self.plain.vectors

    def _direction(self, player: str | None = None) -> Tensor:
        pieces = [
            torch.randn(self.centre[slot].numel(), generator=self.random) * scale * (player in (None, slot.player))
            for slot, scale in zip(self.slots, self.scales, strict=True)
        ]
        return torch.cat(pieces).to(self.game.device, torch.float64)

    def _moved(self, direction: Tensor, step: float) -> Point:
        chunks = direction.split([self.centre[slot].numel() for slot in self.slots])
        moves = zip(self.slots, chunks, strict=True)
        return self.centre | {
            slot: self.centre[slot] + step * move.view(self.centre[slot].shape) for slot, move in moves
        }

    def _field(self, point: Point, vectors: list | None = None, strict: bool = False) -> Tensor:
        with self.plain.held():
            self.plain.place(point, vectors)
            gradients = self.plain.gradients(self.batch, 0, self.slots)
            flat = self.plain.flatten(gradients.pieces, self.slots)
            if strict:
                require_finite(self.plain, self.slots, flat, torch.stack([*gradients.losses.values()]))
            return flat

    def run(self) -> set[str]:
        if not _close(self._field(self.centre, self.vectors), self.field):
            raise DerivativeError(
                "Self-check failed: two evaluations on the same batch differ. The losses draw from a random generator "
                "of their own or keep state outside the modules. Use torch's global generator, which the seed fixes."
            )
        probes = {name: [self._direction(name), self._direction(name)] for name in self.game.players}
        rows = self._products(probes)
        for step in STEPS:
            direction = self._direction()
            ahead, behind = (self._field(self._moved(direction, s), self.vectors) for s in (step, -step))
            slope = (ahead - behind) / (2 * step)
            rounding = 1e-14 * self.field.abs().max() / step
            errors = [
                (row @ direction - probe @ slope).abs() / ((probe * slope).norm() + rounding * probe.norm() / TOLERANCE)
                for name in probes
                for probe, row in zip(probes[name], rows[name], strict=True)
                if row @ direction != probe @ slope
            ]
            if all(error <= TOLERANCE for error in errors):
                return {name for name in probes if not _symmetric(probes[name], rows[name])}
        raise _Mismatch("autograd's second derivatives disagree with a finite difference of the field.")

    def _products(self, probes: dict[str, list[Tensor]]) -> dict[str, list[Tensor]]:
        actual: Evaluator = self.actual
        with actual.held():
            actual.place(self.centre, self.vectors)
            graph = FieldGraph(actual, self.batch, 0, self.slots)
            if not _close(actual.flatten(graph.gradients.pieces, self.slots), self.field):
                raise _Mismatch("the field changes when it is prepared for a second derivative.")
            try:
                return {
                    name: [
                        actual.flatten(graph.transposed_product(actual.unflatten(probe, self.slots)), self.slots)
                        for probe in pair
                    ]
                    for name, pair in probes.items()
                }
            except DerivativeError as error:
                raise _Mismatch(f"{error}.") from error


def _close(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).norm() <= 1e-7 * expected.norm() + 1e-300)


def _symmetric(probes: list[Tensor], rows: list[Tensor]) -> bool:
    one, other = rows[0] * probes[1], rows[1] * probes[0]
    return bool((one.sum() - other.sum()).abs() <= 1e-6 * (one.norm() + other.norm()))


def _suspect(game: Game, point: Point, found: Survey) -> str:
    """Name the innermost module that fails the same test on its own."""
    for name, module, args, kwargs in _calls(game, point, found):
        if _fails_alone(game, module, args, kwargs):
            return (
                f"The likely layer is {name} ({type(module).__name__}). If it uses a custom autograd Function, "
                "its backward must be built from differentiable operations on the saved inputs."
            )
    return (
        "No single layer is at fault. Look in the losses for a custom autograd Function, for hooks and in-place "
        "changes to weights, or for values that leave autograd through .item(), NumPy, detach_(), sampling or "
        "inference_mode. Plain detach() and no_grad are handled."
    )


def _calls(game: Game, point: Point, found: Survey) -> Iterator[tuple[str, nn.Module, Any, Any]]:
    """Each named module with the arguments of its first call, inner ones first."""
    names = {
        module: ".".join(filter(None, (player.name, player.prefix(index).rstrip("."), path)))
        for player in game.players.values()
        for index, part in enumerate(player.parts)
        if isinstance(part, nn.Module)
        for path, module in part.named_modules()
    }
    started: dict[nn.Module, Any] = {}
    finished: dict[nn.Module, None] = {}

    def note(module: nn.Module, args: Any, kwargs: Any) -> None:
        started.setdefault(module, map_tensors(lambda t: t.detach().clone(), (args, kwargs)))

    with ExitStack() as hooks:
        for module in found.others:
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(lambda module, *_: finished.setdefault(module)))
        with found.evaluator(game, fast=False).held() as evaluator:
            evaluator.place(point)
            evaluator.gradients(found.batch, 0, game.select())
    for module in finished:
        yield names.get(module, "a module outside the players"), module, started[module][0], started[module][1]


def _fails_alone(game: Game, module: nn.Module, args: Any, kwargs: Any) -> bool:
    """Test a game of one layer, whose inputs are parameters and whose loss curves in the output."""
    args, kwargs = map_tensors(torch.clone, (args, kwargs))  # they may come from inference mode
    inputs = [t.requires_grad_() for t in tensors_in((args, kwargs)) if t.is_floating_point()]

    def losses(_: None) -> dict[str, Tensor]:
        output = module(*map_tensors(torch.clone, args), **map_tensors(torch.clone, kwargs))
        terms = [(torch.randn_like(t) * t).sin().sum() for t in tensors_in(output) if t.is_floating_point()]
        return {"layer": torch.stack(terms).sum()}

    try:
        alone = Game({"layer": [module, *inputs]}, losses, device=game.device, mode=game.mode)
        point = {slot: tensor.detach().to(game.device) for slot, tensor in alone.tensors().items()}
        _Trial(alone, point, survey(alone, point)).run()
    except _Mismatch:
        return True
    except (LandscapeError, RuntimeError):
        return False
    return False
