"""A first look at a game: what it calls, whether it is sound, and which route suits it."""

import logging
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from landscape.autodiff.calls import Args, Function, Interceptor, Kwargs
from landscape.autodiff.evaluator import PLAIN, Evaluator, Route
from landscape.autodiff.graph import BatchGraph
from landscape.autodiff.sandbox import Point
from landscape.errors import DerivativeError, LandscapeError, cause
from landscape.game.batches import Batch
from landscape.game.game import Game, Lineage
from landscape.game.layout import Layout
from landscape.linalg.eigenpairs import length, rounding_error
from landscape.sharding import anywhere

log = logging.getLogger(__name__)

# What code raises when a batch is too small for it, or a tensor has an unexpected layout.
REJECTIONS = (RuntimeError, ValueError, IndexError, AssertionError, DerivativeError)
# Two routes round differently, so in float32 a few rectifiers tip the other way. On the shipped
# image runs that moves one batch's gradient by up to 1e-3.
FLOAT32_AGREEMENT = 3e-3


class Checked(NamedTuple):
    """What the self-check has found out.

    Attributes:
        symmetric_players: Those whose own block of J is a Hessian. A block is rightly asymmetric
            when a loss stops its own player's gradient, as a straight-through estimator does.
        forward_fault: Why J·u cannot be trusted, though Jᵀ·u can. It is nearly always empty.
    """

    symmetric_players: Collection[str] = ()
    forward_fault: str = ""


@dataclass
class Probe:
    """What is known of a game's code.

    Attributes:
        batch: A few samples, or the whole first batch if the code accepts nothing smaller.
        others: The modules that the code calls by a route that could not be followed beforehand.
        penalised: The players whose loss may contain a gradient.
        has_kinks: Whether the game has kinks to count. It is None until somebody asks.
        checked: None until the self-check.
    """

    batch: Batch
    others: list[nn.Module]
    penalised: set[str]
    route: Route = PLAIN
    has_kinks: bool | None = None
    checked: Checked | None = None


_PROBES: WeakKeyDictionary[Lineage, Probe] = WeakKeyDictionary()


def probe(game: Game, point: Point) -> Probe:
    """Probe `game` the first time that it is used."""
    if game.lineage not in _PROBES:
        try:
            found, calls = _first_pass(game, point, game.few_samples())
        except (*REJECTIONS, _NotFinite) as error:
            log.info("The game is checked on a whole batch: a few samples gave %s", cause(error))
            found, calls = _first_pass(game, point, game.batches[0], is_last_try=True)
        found.route = _choose_route(game, point, found, calls)
        _PROBES[game.lineage] = found
    return _PROBES[game.lineage]


def evaluator_for(game: Game, point: Point) -> Evaluator:
    found = probe(game, point)
    return Evaluator(game, found.route, found.others)


def route_name(game: Game, point: Point) -> str:
    return probe(game, point).route.name


def has_kinks(game: Game, point: Point) -> bool:
    """Whether the game has piecewise functions, and a distribution to average them over."""
    found = probe(game, point)
    if found.has_kinks is None:
        layout = game.layout()
        with evaluator_for(game, point).opened(point) as evaluator:
            found.has_kinks = BatchGraph(evaluator, found.batch, 0, layout, kinks=True).has_kinks
            if found.has_kinks and game.batches[0] is None:
                first, second = (_field(evaluator, None, number, layout) for number in (0, 1))
                found.has_kinks = not torch.equal(first, second)
    return found.has_kinks


class _NotFinite(Exception):
    pass


class _CallLog(Interceptor):
    def __init__(self) -> None:
        super().__init__()
        self.functions: set[Function] = set()
        self.has_penalty = False

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        self.functions.add(function)
        if function is torch.autograd.grad and kwargs.get("create_graph"):
            self.has_penalty = True
        return function(*args, **kwargs)


def _first_pass(
    game: Game, point: Point, batch: Batch, is_last_try: bool = False
) -> tuple[Probe, _CallLog]:
    others: list[nn.Module] = []
    calls = _CallLog()
    layout = game.layout()
    with Evaluator(game).opened(point) as evaluator, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*global hooks on modules")  # from compiled modules

        def include(module: nn.Module, _: object) -> None:
            if module not in evaluator.sandbox.state:
                others.append(module)
                evaluator.sandbox.include([module])

        copy = evaluator.begin(batch, 0)
        with nn.modules.module.register_module_forward_pre_hook(include), evaluator.running(calls):
            received = game.gradients(copy, evaluator.parameters(layout))
        suspects = game.players if calls.has_penalty else ()
        penalised = {player for player in suspects if _has_penalty(evaluator, batch, player)}
    reached = {slot.player for slot in received.gradients}
    for player in game.players:
        if player not in reached:
            raise LandscapeError(
                f"The loss of {player!r} has no gradient for that player's parameters. `losses` "
                "must call the modules given as players, and not detach them, or run them under "
                "no_grad, in their own loss."
            )
    if not is_last_try and not all(piece.isfinite().all() for piece in received.gradients.values()):
        raise _NotFinite("a gradient that is not finite")
    return Probe(batch, others, penalised), calls


def _has_penalty(evaluator: Evaluator, batch: Batch, player: str) -> bool:
    calls = _CallLog()
    batch = evaluator.begin(batch, 0)
    with evaluator.running(calls):
        evaluator.game.gradients(batch, evaluator.parameters(evaluator.game.layout(player)))
    return calls.has_penalty


def _field(evaluator: Evaluator, batch: Batch, number: int, layout: Layout) -> Tensor:
    return layout.flatten(evaluator.gradients(batch, number, layout).gradients)


def _choose_route(game: Game, point: Point, found: Probe, calls: _CallLog) -> Route:
    """The quickest route that gives the plain field, on a whole batch in the game's own dtype."""
    layout = game.layout()

    def field_by(route: Route) -> Tensor:
        with Evaluator(game, route, found.others).opened(point) as evaluator:
            return _field(evaluator, game.batches[0], 0, layout)

    attention = {functional.scaled_dot_product_attention, functional.multi_head_attention_forward}
    needs_plain_attention = calls.has_penalty and bool(attention & calls.functions)
    lean = Route(save_memory=not needs_plain_attention)
    try:
        plain = field_by(lean)
    except REJECTIONS as error:
        log.info("Activation checkpointing is switched off, since it gave %s", cause(error))
        lean = PLAIN
        plain = field_by(lean)

    fast = replace(lean, fast_layers=True)
    allowed = (
        FLOAT32_AGREEMENT if game.dtype == torch.float32 else rounding_error(game.dtype) ** 0.5
    )
    try:
        difference = length(field_by(fast).sub_(plain))
        agrees = difference <= allowed * length(plain)
        reason = f"a field that differs by {difference:.2g} in {length(plain):.2g}"
    except REJECTIONS as error:
        agrees = False
        reason = cause(error)
    if anywhere(not agrees):
        log.info("The game runs on PyTorch's own layers, since the fast ones gave %s", reason)
        return lean
    return fast
