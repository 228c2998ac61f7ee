"""Training loops with the habits of public GAN code, and a way to run them without moving."""

import contextlib

import torch
from torch import nn
from torch.nn import functional as F

ROWS = 6


def network(*sizes, middle=()):
    first, hidden, last = sizes
    layers = [nn.Linear(first, hidden), *middle, nn.Tanh(), nn.Linear(hidden, last)]
    return nn.Sequential(*layers).double()


def noise(width=3):
    return torch.randn(ROWS, width, dtype=torch.float64)


def data():
    return noise(4) / 2 + 1


def slope(scores, points):
    return torch.autograd.grad(scores.sum(), points, create_graph=True)[0]


class Loop:
    """`iteration` is one pass of the loop's body. The rates are zero, so the weights stay put."""

    cycle = 1

    def __init__(self, lr=0.0):
        torch.manual_seed(0)
        self.G, self.D = self.networks()
        self.opt_g, self.opt_d = (
            torch.optim.Adam(net.parameters(), lr) for net in (self.G, self.D)
        )

    def networks(self):
        return network(3, 5, 4), network(4, 5, 1)

    def __call__(self, iterations=10_000):
        torch.manual_seed(1)
        for number in range(iterations):
            self.iteration(number)

    def iteration(self, number):
        self.opt_d.zero_grad()
        self.discriminator_loss().backward()
        self.opt_d.step()
        self.generator_step()

    def discriminator_loss(self):
        return (F.softplus(-self.D(data())) + F.softplus(self.D(self.G(noise()).detach()))).mean()

    def generator_step(self):
        self.opt_g.zero_grad()
        F.softplus(-self.D(self.G(noise()))).mean().backward()
        self.opt_g.step()


class Tutorial(Loop):
    """Two backward passes, a label that is refilled, one fake for both players, and logging."""

    def networks(self):
        discriminator = nn.Sequential(network(4, 5, 1, middle=[nn.BatchNorm1d(5)]), nn.Sigmoid())
        return network(3, 5, 4, middle=[nn.BatchNorm1d(5)]), discriminator

    def iteration(self, number):
        self.D.zero_grad()
        label = torch.full((ROWS,), 0.9, dtype=torch.float64)
        output = self.D(data()).view(-1)
        F.binary_cross_entropy(output, label).backward()
        self.logged = output.mean().item()
        fake = self.G(noise())
        label.fill_(0)
        F.binary_cross_entropy(self.D(fake.detach()).view(-1), label).backward()
        self.opt_d.step()
        self.G.zero_grad()
        label.fill_(1)
        F.binary_cross_entropy(self.D(fake).view(-1), label).backward()
        self.opt_g.step()


class PenalisedCritic(Loop):
    """Three critic steps, with `Variable` and `.data` as in code of 2018."""

    def iteration(self, number):
        for _ in range(3):
            self.opt_d.zero_grad(set_to_none=False)
            real, fake, mix = data(), self.G(noise()), torch.rand(ROWS, 1)
            between = mix * real.data + (1 - mix) * fake.data
            between = torch.autograd.Variable(between, requires_grad=True)
            penalty = (slope(self.D(between), between).norm(dim=1) - 1).square().mean()
            (self.D(fake).mean() - self.D(real).mean() + 10 * penalty).backward()
            self.opt_d.step()
        self.generator_step()


class LazyR1(Loop):
    """The players are switched off in turn, and every fourth iteration has a step for R1."""

    cycle = 4

    def iteration(self, number):
        self.G.requires_grad_(False), self.D.requires_grad_(True)
        self.opt_d.zero_grad()
        (F.softplus(-self.D(data())) + F.softplus(self.D(self.G(noise())))).mean().backward()
        self.opt_d.step()
        if number % 4 == 0:
            real = data()
            real.requires_grad = True
            self.opt_d.zero_grad()
            scores = self.D(real)
            (4 * slope(scores, real).square().sum(1).mean() + 0 * scores[0]).backward()
            self.opt_d.step()
        self.G.requires_grad_(True), self.D.requires_grad_(False)
        self.generator_step()


class JointBatch(Loop):
    """Dropout, fakes made under `no_grad`, and real and fake samples in one batch."""

    def networks(self):
        return network(3, 5, 4), network(4, 5, 1, middle=[nn.BatchNorm1d(5), nn.Dropout(0.3)])

    def discriminator_loss(self):
        with torch.no_grad():
            fake = self.G(noise())
        on_real, on_fake = self.D(torch.cat([data(), fake])).chunk(2)
        return ((on_real - 1).square().mean() + on_fake.square().mean()) / 2


class Accumulating(Loop):
    def iteration(self, number):
        self.opt_d.zero_grad()
        for _ in range(2):
            (self.discriminator_loss() / 2).backward()
        self.opt_d.step()
        self.generator_step()


class LeakyGradients(Loop):
    """The discriminator is cleared after its step, so the generator's loss adds to it."""

    def iteration(self, number):
        self.generator_step()
        self.discriminator_loss().backward()
        self.opt_d.step()
        self.opt_d.zero_grad()


class Closures(Loop):
    def iteration(self, number):
        def closure():
            self.opt_d.zero_grad()
            loss = self.discriminator_loss()
            loss.backward()
            return loss

        self.opt_d.step(closure)
        self.generator_step()


class AssignedGradients(Loop):
    def iteration(self, number):
        gradients = torch.autograd.grad(self.discriminator_loss(), list(self.D.parameters()))
        for parameter, gradient in zip(self.D.parameters(), gradients, strict=True):
            parameter.grad = gradient
        self.opt_d.step()
        self.generator_step()


class _Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class CustomFunction(Loop):
    def discriminator_loss(self):
        return (_Swish.apply(self.D(self.G(noise()).detach())) - self.D(data())).mean()


LOOPS = [
    Loop,
    Tutorial,
    PenalisedCritic,
    LazyR1,
    JointBatch,
    Accumulating,
    LeakyGradients,
    Closures,
    AssignedGradients,
    CustomFunction,
]


def received_gradients(loop, iterations, players):
    """For each player in turn, the mean gradient that its optimiser really steps on."""
    seen = {loop.opt_g: [], loop.opt_d: []}

    def note(optimizer):
        gradients = [p.grad.flatten() for p in optimizer.param_groups[0]["params"]]
        seen[optimizer].append(torch.cat(gradients))

    with contextlib.ExitStack() as hooks:
        for optimizer in seen:
            hooks.enter_context(optimizer.register_step_post_hook(lambda found, *_: note(found)))
        loop(iterations)
    optimizers = {"G": loop.opt_g, "D": loop.opt_d}
    return torch.cat([torch.stack(seen[optimizers[player]]).mean(0) for player in players])
