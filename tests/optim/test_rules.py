"""The update rules on min_x max_y x·y, where each has a closed form."""

import copy
import math

import numpy as np
import pytest
import scipy.optimize
import torch
from helpers import parameter
from hypothesis import given
from hypothesis import strategies as st

import landscape as ls
from landscape.optim import RULES, Average, GameOptimizer, set_gradients
from landscape.optim.projection import project


class Bilinear:
    def __init__(self, rule, lr, start=(1.0, 0.5), **second):
        self.x, self.y = parameter(start[0]), parameter(start[1])
        self.optimizer = GameOptimizer(
            [{"params": [self.x]}, {"params": [self.y], **second}], rule, lr, (0.5, 0.9)
        )
        self.evaluated = []

    def closure(self):
        self.evaluated.append((self.x.item(), self.y.item()))
        set_gradients([self.x * self.y, -self.x * self.y], self.optimizer.param_groups)

    def run(self, steps):
        points = [(self.x.item(), self.y.item())]
        for _ in range(steps):
            self.optimizer.step(self.closure)
            points.append((self.x.item(), self.y.item()))
        return np.array(points)


def past_factor(lr):
    return (1 + math.sqrt(1 - 4 * lr**2)) / 2


@pytest.mark.parametrize(
    ("rule", "factor"),
    [
        ("sim-gda", lambda lr: 1 + lr**2),
        ("extragradient", lambda lr: 1 - lr**2 + lr**4),
        ("past-extragradient", past_factor),
        ("optimistic", past_factor),
    ],
)
@given(lr=st.floats(0.05, 0.4))
def test_growth_per_step(rule, factor, lr):
    squares = (Bilinear(rule, lr).run(60) ** 2).sum(1)
    assert squares[-1] / squares[-2] == pytest.approx(factor(lr), rel=1e-8)


def test_alternation_conserves_its_quadratic_and_its_average_converges():
    x, y = Bilinear("alt-gda", 0.3).run(200).T
    np.testing.assert_allclose(x**2 + y**2 - 0.3 * x * y, 1.25 - 0.15)
    assert y[:-1].mean() == pytest.approx((x[0] - x[-1]) / (0.3 * 200))


def test_optimistic_iterates_are_the_past_rules_look_ahead_points():
    past = Bilinear("past-extragradient", 0.2)
    past.run(20)
    np.testing.assert_allclose(past.evaluated, Bilinear("optimistic", 0.2).run(19), atol=1e-12)


def written_out(rule, lr, steps):
    """The Adam rules, line by line from their definitions."""
    w, m, s, k, previous = np.array([1.0, 0.5]), np.zeros(2), np.zeros(2), np.zeros(2), None

    def v(w):
        return np.array([w[1], -w[0]])

    def adam(g, i=slice(None)):
        k[i] += 1
        m[i], s[i] = 0.5 * m[i] + 0.5 * g[i], 0.9 * s[i] + 0.1 * g[i] ** 2
        return np.sqrt(1 - 0.9 ** k[i]) / (1 - 0.5 ** k[i]) * m[i] / (np.sqrt(s[i]) + 1e-8)

    for _ in range(steps):
        if rule == "sim-adam":
            w = w - lr * adam(v(w))
        elif rule == "alt-adam":
            for i in (0, 1):
                w[i] -= lr[i] * adam(v(w), i)
        elif rule == "extra-adam":
            w = w - lr * adam(v(w - lr * adam(v(w))))
        elif rule == "past-extra-adam":
            previous = v(w if previous is None else w - lr * adam(previous))
            w = w - lr * adam(previous)
        else:
            u = adam(v(w))
            w, previous = w - 2 * lr * u + (0 if previous is None else lr * previous), u
    return w


@pytest.mark.parametrize("rule", [name for name in RULES if "adam" in name])
def test_adam_rules_with_a_rate_for_each_player(rule):
    game = Bilinear(rule, 0.1)
    game.optimizer.param_groups[1]["lr"] = 0.03
    np.testing.assert_allclose(
        game.run(25)[-1], written_out(rule, np.array([0.1, 0.03]), 25), rtol=1e-10
    )


@pytest.mark.parametrize(
    ("rule", "expected"), [("alt-gda", (0.95, 0.785)), ("sim-gda", (0.93, 0.8))]
)
def test_critic_steps(rule, expected):
    np.testing.assert_allclose(Bilinear(rule, 0.1, steps=3).run(1)[-1], expected)


@pytest.mark.parametrize("rule", RULES)
def test_every_point_visited_is_within_the_bounds_and_state_can_be_saved(rule):
    game = Bilinear(rule, 0.2, bounds=(0.4, 0.6))
    game.run(5)
    twin = Bilinear(rule, 1.0, (game.x.item(), game.y.item()))
    twin.optimizer.load_state_dict(copy.deepcopy(game.optimizer.state_dict()))
    assert np.array_equal(twin.run(30), game.run(30))
    assert (min(y for _, y in game.evaluated), max(y for _, y in game.evaluated)) == (0.4, 0.6)


@pytest.mark.parametrize("rule", ["optimistic", "extragradient", "past-extragradient"])
def test_one_optimizer_per_player_in_a_users_loop_that_keeps_its_gradients(rule):
    x, y = parameter(1), parameter(0.5)
    optimizers = [GameOptimizer([p], rule, 0.2) for p in (x, y)]

    def backward():
        for optimizer in optimizers:
            optimizer.zero_grad(set_to_none=False)
        (x * y).backward(inputs=[x]), (-x * y).backward(inputs=[y])

    for _ in range(300):
        if rule == "extragradient":
            backward()
        for optimizer in optimizers if rule != "optimistic" else ():
            optimizer.extrapolate()
        backward()
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_allclose([x.item(), y.item()], Bilinear(rule, 0.2).run(300)[-1])
    assert math.hypot(x.item(), y.item()) < 0.01


@pytest.mark.parametrize("rule", ["extragradient", "past-extra-adam", "alt-gda"])
def test_a_rule_is_never_silently_run_as_a_simpler_one(rule):
    game = Bilinear(rule, 0.1)
    game.closure()
    with pytest.raises(ls.LandscapeError, match="closure"):
        game.optimizer.step()


def test_averages_include_the_start():
    x = parameter(8)
    uniform, exponential = Average([x]), Average([x], decay=0.5)
    for value in (4, 0):
        x.data.fill_(value)
        uniform.update(), exponential.update()
    assert (uniform.values[0].item(), exponential.values[0].item()) == (4, 3)


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=5))
def test_simplex_projection_is_the_nearest_point(values):
    x = torch.tensor(values, dtype=torch.float64)
    shift = scipy.optimize.brentq(lambda t: np.maximum(np.array(values) - t, 0).sum() - 1, -10, 10)
    project(x, None, simplex=True)
    np.testing.assert_allclose(x, np.maximum(np.array(values) - shift, 0), atol=1e-9)
