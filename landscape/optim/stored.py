"""Reading a saved optimiser: what it does to each parameter's gradient."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from landscape.errors import LandscapeError
from landscape.optim.rules import adam_divisors

Options = Mapping[str, Any]

SUPPORTED = ("SGD", "Adam", "AdamW", "RMSprop", "GameOptimizer")
# A saved state does not name its class. Each of torch.optim's has options that no earlier one has.
_SIGNATURES = (
    ("GameOptimizer", {"rule"}),
    ("Muon", {"ns_steps"}),
    ("SGD", {"dampening"}),
    ("RMSprop", {"centered", "alpha"}),
    ("Adam", {"amsgrad"}),
    ("NAdam", {"momentum_decay"}),
    ("Adadelta", {"rho"}),
    ("Adagrad", {"lr_decay"}),
    ("Adafactor", {"beta2_decay"}),
    ("ASGD", {"lambd"}),
    ("Rprop", {"etas"}),
    ("LBFGS", {"history_size"}),
    ("RAdam", {"betas", "decoupled_weight_decay"}),
)
_PLAIN_ADAM_OPTIONS = {"lr", "betas", "eps", "weight_decay", "initial_lr"}


class UnsupportedOptimizer(LandscapeError):
    """A saved optimiser cannot be linearised."""


@dataclass(frozen=True)
class ParameterUpdate:
    """How one parameter moves: w ← w − lr·(mean of sign·v + weight_decay·w)/divisor − shrinkage·w.

    Attributes:
        momentum: The decay rate of the running mean.
        gain: What a steady gradient is multiplied by in that mean. Heavy-ball momentum sums the
            gradients and so has 1/(1 − β), where Adam averages them and has 1.
        nesterov: The mean is taken one step further before it is used.
        divisor: Adam's or RMSprop's root of the second moment. It is None if it was not saved.
        decoupled_decay: AdamW's. The shrinkage in one step is this times the rate.
    """

    lr: float
    momentum: float = 0.0
    gain: float = 1.0
    nesterov: bool = False
    is_adaptive: bool = False
    divisor: Tensor | None = None
    eps: float = 1e-8
    sign: float = 1.0
    weight_decay: float = 0.0
    decoupled_decay: float = 0.0


def optimizer_name(options: Options, state: Options) -> str:
    if "optimizer" in options:
        return options["optimizer"]
    for name, keys in _SIGNATURES:
        if keys <= options.keys():
            return name
    if "exp_inf" in state:
        return "Adamax"
    if "betas" in options and options.keys() <= _PLAIN_ADAM_OPTIONS:
        return "Adam"  # as PyTorch saved it before 2018
    return f"an optimiser with the options {', '.join(options)}"


def read_update(options: Options, state: Options, has_adam: bool) -> ParameterUpdate:
    """One parameter's update, from its group's options. `has_adam` is for a GameOptimizer's."""
    name = optimizer_name(options, state)
    if name not in SUPPORTED:
        raise UnsupportedOptimizer(
            f"The run's optimiser is {name}, which cannot be linearised; SGD, Adam, AdamW and "
            "RMSprop can. To see another rule's limits, name it and its rate."
        )
    lr = float(options.get("lr", 0.0))
    if name == "GameOptimizer":
        return _game_optimizer(lr, options, state) if has_adam else ParameterUpdate(lr)
    decay = float(options.get("weight_decay", 0.0))
    is_decoupled = name == "AdamW" or options.get("decoupled_weight_decay", False)
    common: dict[str, Any] = {
        "lr": lr,
        "sign": -1.0 if options.get("maximize") else 1.0,
        "weight_decay": 0.0 if is_decoupled else decay,
        "decoupled_decay": decay if is_decoupled else 0.0,
    }
    reader = {"SGD": _sgd, "RMSprop": _rmsprop}.get(name, _adam)
    return ParameterUpdate(**common, **reader(options, state))


def _sgd(options: Options, state: Options) -> dict[str, Any]:
    momentum = float(options.get("momentum", 0.0))
    dampening = options.get("dampening", 0.0) if momentum else 0.0
    return {
        "momentum": momentum,
        "gain": (1 - dampening) / (1 - momentum),
        "nesterov": bool(options.get("nesterov")),
    }


def _rmsprop(options: Options, state: Options) -> dict[str, Any]:
    momentum = float(options.get("momentum", 0.0))
    divisor = None
    if "square_avg" in state:
        variance = state["square_avg"]
        if options.get("centered"):
            variance = (variance - state["grad_avg"].square()).clamp(min=0)
        divisor = variance.sqrt() + options["eps"]
    return {
        "momentum": momentum,
        "gain": 1 / (1 - momentum),
        "is_adaptive": True,
        "divisor": divisor,
        "eps": options["eps"],
    }


def _adam(options: Options, state: Options) -> dict[str, Any]:
    first_decay, second_decay = map(float, options["betas"])
    divisor = None
    if "exp_avg_sq" in state:
        squares = state["max_exp_avg_sq" if options.get("amsgrad") else "exp_avg_sq"]
        count = float(state["step"])
        root = squares.sqrt() / math.sqrt(1 - second_decay**count)
        divisor = (root + options["eps"]) * (1 - first_decay**count)
    return {"momentum": first_decay, "is_adaptive": True, "divisor": divisor, "eps": options["eps"]}


def _game_optimizer(lr: float, options: Options, state: Options) -> ParameterUpdate:
    divisor = None
    if "exp_avg_sq" in state:
        (divisor,) = adam_divisors([state], options["betas"], options["eps"])
    momentum = options["betas"][0]
    return ParameterUpdate(lr, momentum, is_adaptive=True, divisor=divisor, eps=options["eps"])
