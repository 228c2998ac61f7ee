"""A saved optimiser's linearisation, against `torch.optim`'s own steps."""

import copy

import numpy as np
import pytest
import torch
from helpers import parameter
from torch import optim

import landscape as ls

FROZEN = 1 - 1e-12  # second moments that no longer move, as the linearisation takes them
NOISE = np.random.default_rng(1).normal(size=(4, 4))
MATRIX = torch.tensor(np.eye(4) + 0.5 * (NOISE - NOISE.T) + 0.1 * NOISE)


def groups(first, second, **options):
    return [{"params": [first]}, {"params": [second], **options}]


OPTIMIZERS = {
    "sgd": lambda a, b: optim.SGD([a, b], 0.1),
    "group rates": lambda a, b: optim.SGD(groups(a, b, lr=1.0), 0.01),
    "momentum": lambda a, b: optim.SGD([a, b], 0.1, 0.3, dampening=0.2),
    "nesterov": lambda a, b: optim.SGD([a, b], 0.1, 0.5, nesterov=True),
    "weight decay": lambda a, b: optim.SGD([a, b], 0.1, weight_decay=2),
    "scheduled": lambda a, b: optim.SGD([a, b], np.float64(0.1)),
    "adam": lambda a, b: optim.Adam([a, b], 0.1, (0.3, FROZEN), weight_decay=0.5),
    "amsgrad": lambda a, b: optim.Adam([a, b], 0.1, (0.3, FROZEN), amsgrad=True),
    "maximize": lambda a, b: optim.Adam([a, b], 0.1, (0.3, FROZEN), maximize=True),
    "adamw": lambda a, b: optim.AdamW(
        groups(a, b, weight_decay=0), 0.1, (0.3, FROZEN), weight_decay=2
    ),
    "rmsprop": lambda a, b: optim.RMSprop([a, b], 0.1, FROZEN),
    "centred": lambda a, b: optim.RMSprop([a, b], 0.1, FROZEN, momentum=0.3, centered=True),
}


class Training:
    """Two players of two parameters each, late in training, on the field ±MATRIX·w."""

    def __init__(self, make, shared=False):
        self.weights = [parameter(1e-9) for _ in range(4)]
        halves = self.weights[:2], self.weights[2:]
        self.optimizers = (
            [optim.SGD(self.weights, 0.1)] if shared else [make(*half) for half in halves]
        )
        self.sign = -1 if self.optimizers[0].defaults.get("maximize") else 1
        self.game = ls.Game(dict(zip("xy", halves, strict=True)), gradients=self.gradients)
        self.iterate()
        for number, state in enumerate(s for one in self.optimizers for s in one.state.values()):
            late = {
                "step": 1e15,
                "exp_avg_sq": 1 + number,
                "max_exp_avg_sq": 9,
                "square_avg": 2 + number,
            }
            late |= {"grad_avg": 1, "exp_avg": 0, "momentum_buffer": 0}
            for name in state.keys() & late.keys():
                state[name].fill_(late[name])

    def gradients(self, _):
        field = (self.sign * MATRIX.to(self.weights[0]) @ torch.cat(self.weights)).split(1)
        return {"x": field[:2], "y": field[2:]}

    def iterate(self):
        for optimizer in self.optimizers:
            field = self.sign * MATRIX @ torch.cat(self.weights).detach()
            for weight, gradient in zip(self.weights, field.split(1), strict=True):
                weight.grad = gradient.clone()
            optimizer.step()

    def saved(self):
        return ls.Monitor(self.game, "run", optimizers=self.optimizers, k=0).run

    def growth(self, scale):
        weights, optimizers = copy.deepcopy((self.weights, self.optimizers))
        trial = copy.copy(self)
        trial.weights, trial.optimizers = weights, optimizers
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] *= scale
        start = 1e-60  # so that no growth is enough to move the second moments
        for weight in weights:
            weight.data.fill_(start)
        for _ in range(200):
            trial.iterate()
        return float(torch.cat(weights).detach().abs().max() / start)


@pytest.mark.parametrize("name", [*OPTIMIZERS, "one for both"])
def test_the_real_optimiser_settles_just_below_the_limit_and_leaves_just_above(name):
    training = Training(OPTIMIZERS.get(name), shared=name == "one for both")
    found = ls.stability(training.game, training.saved())
    assert found.optimizer.startswith("sim" if name == "one for both" else "alt")
    assert (
        training.growth(0.95 * found.max_lr_scale) < 1 < training.growth(1.05 * found.max_lr_scale)
    )


@pytest.mark.parametrize(
    "kind", [optim.RAdam, optim.NAdam, optim.Adagrad, optim.Adamax, optim.Adadelta]
)
def test_other_optimisers_are_refused_by_name_and_diagnose_goes_on(kind):
    training = Training(lambda a, b: kind([a, b]))
    run = training.saved()
    with pytest.raises(ls.LandscapeError, match=kind.__name__):
        ls.stability(training.game, run)
    assert kind.__name__ in ls.diagnose(training.game, run).notes[0]


def test_a_rate_that_has_decayed_to_zero():
    training = Training(OPTIMIZERS["sgd"])
    expected = ls.stability(training.game, optimizer="alt-gda").max_lr
    for optimizer in training.optimizers:
        optimizer.param_groups[0]["lr"] = 0.0
    assert ls.diagnose(training.game, training.saved()).headroom["alt-gda"].max_lr == pytest.approx(
        expected
    )


def test_a_fixed_point_of_training_with_weight_decay_is_stationary():
    w = parameter(0.5)
    game = ls.Game({"w": w}, lambda _: {"w": (w - 1).square() / 2})
    run = ls.Monitor(game, "run", optimizers=[optim.SGD([w], 0.1, weight_decay=1)], k=0).run
    assert ls.diagnose(game, run).answers["stationary"] == "yes"


def test_the_spectrum_that_adam_feels():
    training = Training(OPTIMIZERS["amsgrad"])
    run = training.saved()
    found = ls.spectrum(training.game, run, step_sizes=True)
    expected = np.linalg.eigvals(0.1 / 3 * MATRIX.numpy())
    np.testing.assert_allclose(
        np.sort_complex(found.eigenvalues), np.sort_complex(expected), rtol=1e-5
    )
    assert found.limit == pytest.approx(2 * 1.3 / 0.7, rel=1e-5)
    assert ls.history(training.game, run, step_sizes=True).limit == pytest.approx([found.limit])
