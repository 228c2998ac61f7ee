"""A recorded game against the gradients that its loop really produces."""

import re

import numpy as np
import pytest
import torch
from helpers import direction, relative_error
from loops import (
    LOOPS,
    ROWS,
    JointBatch,
    LazyR1,
    Loop,
    PenalisedCritic,
    Tutorial,
    data,
    network,
    noise,
    received_gradients,
)
from torch import nn
from torch.nn import functional as F

import landscape as ls

ITERATIONS = 4


def moved(kind, game, vector):
    """A new loop, whose weights are the recorded ones plus `vector`."""
    loop = kind()
    at = game.checkpoint(game.flatten(game.snapshot()) + torch.as_tensor(vector))
    for name in game.players:
        parameters = dict(getattr(loop, name).named_parameters())
        for key, parameter in parameters.items():
            parameter.data.copy_(at.weights[name][key])
    return loop, at


@pytest.mark.parametrize("kind", LOOPS)
def test_the_field_and_its_jacobian_are_those_of_the_loop(kind):
    game = ls.record(kind(), ITERATIONS)
    assert sorted(game.players) == ["D", "G"]

    def real_field(vector):
        return received_gradients(moved(kind, game, vector)[0], ITERATIONS, game.players)

    far, u = 0.3 * direction(game), direction(game, 1)
    at = moved(kind, game, far)[1]
    assert relative_error(ls.field(game, at), real_field(far)) < 1e-10
    difference = (real_field(far + 1e-6 * u) - real_field(far - 1e-6 * u)) / 2e-6
    assert relative_error(ls.jacobian(game, at) @ u, difference) < 1e-6


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_that_moves_its_weights_is_replayed_exactly_and_survives_saving(kind):
    game = ls.record(kind(lr=0.05), ITERATIONS)
    assert re.search(r"the real ones (bit for bit|to \de-1\d)", game.summary())
    game.save("game.rec")
    again = ls.game_from_file("game.rec")
    assert torch.equal(ls.field(again), ls.field(game))
    assert again.summary() == game.summary()


def test_whole_cycles_are_recorded_and_the_schedule_is_kept():
    assert len(ls.record(LazyR1(), 5).batches) == 8
    found = ls.stability(ls.record(PenalisedCritic(lr=1e-3), 3), k=2)
    assert (found.optimizer, dict(found.settings["steps"])) == ("alt-adam", {"D": 3, "G": 1})
    assert found.settings["estimated"]


@pytest.mark.parametrize("kind", [Loop, Tutorial, JointBatch, PenalisedCritic])
def test_real_samples_fakes_and_scores_are_found(kind):
    game = ls.record(kind(), 12)
    found = ls.health(game)
    assert tuple(game.roles) == ("G", "D")
    assert found.real.mean() == pytest.approx(1, abs=0.15)
    assert abs(found.samples.mean()) < 0.5
    assert len(found.scores["real"]) == len(found.scores["generated"]) == 12 * ROWS


def test_scores_are_the_discriminators_logits_also_on_held_out_data():
    loop = Loop()
    game, held_out = ls.record(loop, 2), torch.randn(2 * ROWS, 4).double()
    found = ls.health(game, held_out=held_out)
    with torch.no_grad():
        np.testing.assert_allclose(found.scores["held-out"], loop.D(held_out)[:, 0])


def test_the_loops_own_checkpoints_load():
    loop = Tutorial(lr=0.01)
    game = ls.record(loop, 2)
    loop(5)
    torch.save({"gen": loop.G.state_dict(), "disc": loop.D.state_dict()}, "saved.pt")
    assert torch.equal(ls.load(game, "saved.pt").weights["G"]["0.weight"], loop.G[0].weight)


class Forgetful(Loop):
    def iteration(self, number):
        self.opt_d.zero_grad()
        self.discriminator_loss()
        self.opt_d.step()
        self.generator_step()


class NeverCleared(Loop):
    def generator_step(self):
        F.softplus(-self.D(self.G(noise()))).mean().backward()
        self.opt_g.step()


class Clipping(Loop):
    def iteration(self, number):
        self.opt_d.zero_grad()
        self.discriminator_loss().backward()
        nn.utils.clip_grad_norm_(self.D.parameters(), 0.01)
        self.opt_d.step()
        for parameter in self.D.parameters():
            parameter.data.clamp_(-0.3, 0.3)
        self.generator_step()


@pytest.mark.parametrize(
    ("kind", "note"),
    [
        (Forgetful, "D gets no gradient"),
        (NeverCleared, "gradients of G are never cleared"),
        (Clipping, "gradients of D are clipped"),
        (Clipping, "changes weights between steps"),
    ],
)
def test_suspicious_habits_are_named(kind, note):
    assert note in ls.record(kind(lr=0.01), 3).summary()
    assert not ls.record(Loop(lr=0.01), 3).notes


def test_health_names_the_player_that_the_loop_forgot():
    found = ls.health(ls.record(Forgetful(), 3))
    assert "gradient of D has norm 0" in found.details["no-gradient"].evidence


def test_a_loss_scale_is_undone_and_autocast_is_replayed_in_full_precision():
    def loop(is_mixed):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0)
        scaler = torch.amp.GradScaler("cpu", enabled=is_mixed)
        while True:
            optimizer.zero_grad()
            with torch.autocast("cpu", enabled=is_mixed):
                loss = model(torch.randn(8, 3)).float().square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    mixed, plain = (ls.field(ls.record(lambda m=m: loop(m), 3)) for m in (True, False))
    assert relative_error(mixed, plain) < 1e-6


def test_one_optimiser_for_both_players_is_split_by_network():
    generator, critic = network(3, 5, 4), network(4, 5, 1)
    groups = [{"params": generator.parameters()}, {"params": critic.parameters(), "maximize": True}]
    optimizer = torch.optim.SGD(groups, 0.01)

    def train():
        while True:
            optimizer.zero_grad()
            (critic(data()) - critic(generator(noise()))).mean().backward()
            optimizer.step()

    game = ls.record(train, 2)
    assert list(game.players) == ["generator", "critic"]
    assert ls.stability(game, k=2).optimizer == "sim-gda"
    matrix = ls.jacobian(game) @ np.eye(75)
    np.testing.assert_allclose(matrix[:44, 44:], -matrix[44:, :44].T, atol=1e-12)


def test_a_pool_of_earlier_fakes_becomes_data():
    class Pooled(Loop):
        pool = None

        def discriminator_loss(self):
            earlier, self.pool = self.pool, self.G(noise()).detach()
            fake = self.pool if earlier is None else torch.cat([earlier[:3], self.pool[3:]])
            return (self.D(fake).square() + (self.D(data()) - 1).square()).mean()

    game = ls.record(Pooled(), 4)
    assert relative_error(ls.field(game), received_gradients(Pooled(), 4, game.players)) < 1e-10


def test_a_gradient_that_cannot_be_replayed_is_refused_with_its_place():
    class Hooked(Loop):
        def discriminator_loss(self):
            scores = self.D(data())
            scores.register_hook(lambda gradient: 2 * gradient)
            return scores.square().mean()

    with pytest.raises(ls.RecordingError, match=r"loops\.py:\d+.*hook"):
        ls.record(Hooked(), 2)


def test_a_loop_without_steps_and_a_loops_own_error_are_reported():
    with pytest.raises(ls.RecordingError, match="before any optimiser had stepped"):
        ls.record(lambda: None)
    with pytest.raises(ZeroDivisionError):
        ls.record(lambda: 1 / 0)
    assert "ended after 3 of the 20" in ls.record(lambda: Loop()(3)).summary()


def test_a_recordings_own_weights_are_young_and_a_later_checkpoint_is_not():
    game = ls.record(Tutorial(), 2)
    later = ls.Checkpoint(game.snapshot().weights, step=9000, source="step_9000.pt")
    assert ls.health(game).is_young
    assert not ls.health(game, later).is_young
