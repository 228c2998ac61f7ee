"""Custom autograd Functions on a tape: where they are used, and testing one alone."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.calls import map_arguments, tensor_arguments
from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.tape.program import Program
from landscape.autodiff.tape.tape import Ref, Tape, Target
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.runtime import private_randomness, recording_gradients
from landscape.torch_internals import wrapping_custom_functions

# A float32 difference is best near the cube root of the rounding error, and is then good to about
# 1e-4. Elements that cross a kink are far off, so a few may miss.
STEP = 3e-3
TOLERANCE = 0.02
MOST_OFF = 0.15


def uses_of_custom_functions(tape: Tape) -> dict[type, str]:
    """Each custom Function on the tape, with the place of its first use."""
    return {call.custom: call.place for call in tape.calls[::-1] if call.custom and call.is_apply}


def has_higher_derivatives(
    cls: type, program: Program, state: Mapping[Slot, Tensor], game: Game, order: int
) -> bool:
    """Whether its derivatives up to the second or third match differences, at its own inputs."""
    call = next(call for call in program.tape.calls if call.custom is cls and call.is_apply)
    with recording_gradients(game.device), private_randomness(0, game.device):
        values = program.compute(state, call.inputs, Target(game.device, game.dtype))
        varied = [number for number, value in values.items() if value.requires_grad]

        def gradient(inputs: list[Tensor]) -> Tensor:
            torch.manual_seed(0)
            bound = values | {number: x.clone() for number, x in zip(varied, inputs, strict=True)}
            args = map_arguments(lambda x: bound[x.number] if isinstance(x, Ref) else x, call.args)
            outputs = [y for y in tensor_arguments(call.function(*args)) if y.requires_grad]
            return _gradient_of_curved_loss(outputs, inputs)

        def gradient_of_penalty(inputs: list[Tensor]) -> Tensor:
            return _gradient_of_curved_loss([gradient(inputs)], inputs)

        centre = [values[number].detach().clone().requires_grad_() for number in varied]
        tested = [gradient, gradient_of_penalty][: order - 1]
        return not centre or all(_hessian_matches_difference(one, centre) for one in tested)


def _gradient_of_curved_loss(outputs: list[Tensor], inputs: list[Tensor]) -> Tensor:
    loss = torch.stack([(torch.rand_like(y) * y * y).sum() for y in outputs]).sum()
    pieces = torch.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)
    return torch.cat([piece.flatten() for piece in pieces])


def _hessian_matches_difference(
    gradient: Callable[[list[Tensor]], Tensor], centre: list[Tensor]
) -> bool:
    directions = [torch.randn_like(x) * (x.detach().abs().mean() + STEP) for x in centre]

    def gradient_at(step: float) -> Tensor:
        return gradient(
            [x + step * way for x, way in zip(centre, directions, strict=True)]
        ).detach()

    flat_direction = torch.cat([direction.flatten() for direction in directions])
    try:
        expected = (gradient_at(STEP) - gradient_at(-STEP)) / (2 * STEP)
        pieces = torch.autograd.grad(
            gradient(centre), centre, flat_direction, materialize_grads=True
        )
    except RuntimeError:  # it is marked as differentiable once
        return False
    found = torch.cat([piece.flatten() for piece in pieces])
    moving = (expected != 0) | (found != 0)
    errors = (found - expected).abs() / (found.abs() + expected.abs())
    return not moving.any() or bool((errors[moving] > TOLERANCE).float().mean() <= MOST_OFF)


def layer_using(cls: type, evaluator: Evaluator, batch: Batch) -> str:
    """Words that name the innermost module of a player which uses this Function, if one does."""
    names: dict[nn.Module, str] = {}
    for player in evaluator.game.players.values():
        for index, part in enumerate(player.parts):
            root = f"{player.name}.{player.prefix(index)}".rstrip(".")
            if isinstance(part, nn.Module):
                names |= {module: name for name, module in part.named_modules(prefix=root)}
    running: list[nn.Module] = []
    users: list[nn.Module] = []

    def watch(used: type, forward: Callable[..., Any]) -> Callable[..., Any]:
        if used is cls:
            users.extend(module for module in running[::-1] if module in names)
        return forward

    hooks = nn.modules.module
    with ExitStack() as stack:
        stack.enter_context(hooks.register_module_forward_pre_hook(lambda m, _: running.append(m)))
        stack.enter_context(hooks.register_module_forward_hook(lambda m, *_: running.remove(m)))
        stack.enter_context(wrapping_custom_functions(watch))
        stack.enter_context(evaluator.opened())
        evaluator.gradients(batch, 0, evaluator.game.layout())
    return f" in the layer {names[users[0]]} ({type(users[0]).__name__})" if users else ""
