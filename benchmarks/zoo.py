"""Small GANs, healthy and broken on purpose, trained by a plain PyTorch loop."""

import functools
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.nn import functional as F

import landscape as ls
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.scores import Scorer, Scoring

LATENT = 32
HELD_OUT = 2000


@dataclass(frozen=True)
class Recipe:
    data: str
    network: str  # "mlp" for a mixture, or the normalisation of a DCGAN's discriminator
    loss: str
    steps: int
    lr_g: float
    lr_d: float
    optimizer: str = "adam"
    momentum: float = 0.5
    simultaneous: bool = False
    generator_steps: int = 1
    penalty: float = 0.0
    r1: float = 0.0
    sigmoid: bool = False
    head_start: int = 0  # steps that the discriminator takes before the generator's first
    dead_units: bool = False
    leaky: bool = False
    training_rows: int | None = None
    augment: bool = False
    data_scale: float = 1.0
    seed: int = 0

    @property
    def is_mixture(self):
        return self.data in MIXTURES

    @property
    def batch_size(self):
        return 128 if self.is_mixture else 64

    def scaled(self, generator=1.0, discriminator=1.0):
        return replace(self, lr_g=self.lr_g * generator, lr_d=self.lr_d * discriminator)


class Data:
    """Each dataset's training rows, held-out rows and scorer."""

    def __init__(self, mnist, cifar10):
        self.sources = {"mnist": mnist, "cifar10": cifar10}
        self.rows = functools.cache(self._rows)
        self.scorer = functools.cache(self._scorer)

    def _rows(self, name):
        if name in MIXTURES:
            return MIXTURES[name].sample(20_000, 0), None
        pixels, labels = ls.read_images(self.sources[name], 32, dataset=name)
        return 2 * pixels - 1, labels

    def split(self, recipe):
        rows = recipe.data_scale * self.rows(recipe.data)[0]
        return rows[HELD_OUT:][: recipe.training_rows], rows[:HELD_OUT]

    def _scorer(self, name):
        """The sliced Wasserstein distance for mixtures, and a classifier's FID for images."""
        rows, labels = self.rows(name)
        recipe = Recipe(name, "mlp" if labels is None else "none", "nsgan", 0, 0, 0)
        data = rows if labels is None else (rows, labels)
        game = ls.gan(*networks(recipe, rows.shape[1:]), data, latent=LATENT, samples=64)
        return Scorer(game, Scoring(samples=2048), progress=False)


def networks(recipe, shape):
    torch.manual_seed(recipe.seed)
    if recipe.is_mixture:
        generator = ls.networks.mlp(LATENT, shape[0], 64, depth=2)
        discriminator = ls.networks.mlp(shape[0], 1, 64, depth=2)
    else:
        generator = ls.networks.DCGANGenerator(shape[0], 8, LATENT)
        discriminator = ls.networks.DCGANDiscriminator(shape[0], 8, recipe.network)
    if recipe.sigmoid:
        discriminator = nn.Sequential(discriminator, nn.Sigmoid())
    if recipe.dead_units:
        hidden = [layer for layer in discriminator.modules() if isinstance(layer, nn.Linear)][-2]
        nn.init.constant_(hidden.bias, -3.0)
    if recipe.leaky:
        for index, layer in enumerate(discriminator):
            if isinstance(layer, nn.ReLU):
                discriminator[index] = nn.LeakyReLU(0.2)
    return generator, discriminator


def optimizer(recipe, network, lr):
    if recipe.optimizer == "adam":
        return torch.optim.Adam(network.parameters(), lr, (recipe.momentum, 0.999))
    return torch.optim.SGD(network.parameters(), lr, recipe.momentum)


def cross_entropy(recipe, scores, target):
    loss = F.binary_cross_entropy if recipe.sigmoid else F.binary_cross_entropy_with_logits
    return loss(scores, torch.full_like(scores, target))


def generator_loss(recipe, fake):
    match recipe.loss:
        case "nsgan":
            return cross_entropy(recipe, fake, 1.0)
        case "minimax":
            return -cross_entropy(recipe, fake, 0.0)
        case "lsgan":
            return (fake - 1).square().mean() / 2
    return -fake.mean()


def discriminator_loss(recipe, critic, real, fake):
    real.requires_grad_(bool(recipe.r1))
    on_real, on_fake = critic(real), critic(fake)
    match recipe.loss:
        case "nsgan" | "minimax":
            loss = cross_entropy(recipe, on_real, 1.0) + cross_entropy(recipe, on_fake, 0.0)
        case "lsgan":
            loss = ((on_real - 1).square() + on_fake.square()).mean() / 2
        case "hinge":
            loss = (F.relu(1 - on_real) + F.relu(1 + on_fake)).mean()
        case _:
            loss = (on_fake - on_real).mean()
    if recipe.r1:
        loss = loss + recipe.r1 / 2 * slopes(on_real, real).square().mean()
    if recipe.penalty:
        mix = torch.rand(len(real), *[1] * (real.ndim - 1))
        between = torch.lerp(fake, real.detach(), mix).requires_grad_()
        loss = loss + recipe.penalty * (slopes(critic(between), between) - 1).square().mean()
    return loss


def slopes(scores, points):
    (gradient,) = torch.autograd.grad(scores.sum(), points, create_graph=True)
    return gradient.flatten(1).norm(dim=1)


def shifted(images):
    """Each image moved by up to four pixels, as in DiffAugment (Zhao et al., 2020)."""
    padded = F.pad(images, (4, 4, 4, 4), mode="replicate")
    corners = torch.randint(9, (len(images), 2)).tolist()
    crops = [
        image[:, y : y + 32, x : x + 32] for image, (y, x) in zip(padded, corners, strict=True)
    ]
    return torch.stack(crops)


def train(recipe, data, folder):
    """Leave six checkpoints in `folder`, and return the score. Lower is better."""
    rows, _ = data.split(recipe)
    generator, discriminator = networks(recipe, rows.shape[1:])
    optimizer_g = optimizer(recipe, generator, recipe.lr_g)
    optimizer_d = optimizer(recipe, discriminator, recipe.lr_d)

    def critic(samples):
        return discriminator(shifted(samples) if recipe.augment else samples)

    def fakes():
        return generator(torch.randn(recipe.batch_size, LATENT))

    def save(step):
        parts = {"G": generator, "D": discriminator, "opt_G": optimizer_g, "opt_D": optimizer_d}
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save(states, folder / f"step_{step}.pt")

    folder.mkdir(parents=True, exist_ok=True)
    save(0)
    for step in range(1 - recipe.head_start, recipe.steps + 1):
        real = rows[torch.randint(len(rows), (recipe.batch_size,))]
        optimizer_d.zero_grad()
        discriminator_loss(recipe, critic, real, fakes().detach()).backward()
        if not recipe.simultaneous:
            optimizer_d.step()
        for _ in range(recipe.generator_steps if step > 0 else 0):
            optimizer_g.zero_grad()
            generator_loss(recipe, critic(fakes())).backward(inputs=list(generator.parameters()))
            optimizer_g.step()
        if recipe.simultaneous:
            optimizer_d.step()
        if step > 0 and step % (recipe.steps // 5) == 0:
            save(step)

    with torch.no_grad():
        samples = torch.cat([fakes() for _ in range(2048 // recipe.batch_size)]) / recipe.data_scale
    if not samples.isfinite().all():
        return float("inf")
    scores = data.scorer(recipe.data)(samples)
    return scores["distance" if recipe.is_mixture else "classifier_fid"]


def game_of(recipe, data):
    rows, held_out = data.split(recipe)
    return ls.gan(
        *networks(recipe, rows.shape[1:]),
        rows,
        recipe.loss,
        LATENT,
        samples=1024,
        batch_size=recipe.batch_size,
        penalty=recipe.penalty,
        r1=recipe.r1,
        held_out=held_out,
    )


def _runs(base, **faults):
    """A base's healthy run, a young one, and a run for each fault."""
    runs = {"healthy": base, "young": replace(base, steps=100)}
    return runs | {name.replace("_", "-"): recipe for name, recipe in faults.items()}


def _first_tuning_runs():
    ring = Recipe("ring", "mlp", "nsgan", 4000, 1e-3, 1e-3, r1=0.1)
    mog = Recipe("mog", "mlp", "wgan-gp", 3000, 2e-3, 2e-2, "sgd", 0.0, penalty=0.1)
    mnist = Recipe("mnist", "batch", "nsgan", 1500, 1e-3, 5e-4, sigmoid=True)
    squares = Recipe("mnist", "batch", "lsgan", 1500, 1e-3, 5e-4, seed=7)
    cifar = Recipe("cifar10", "spectral", "hinge", 1500, 5e-4, 1e-3)
    return {
        "ring-nsgan": _runs(
            ring,
            collapse=replace(ring, r1=0.0, lr_g=2e-4, steps=5000),
            no_gradient=replace(ring, dead_units=True),
            steps_too_large=ring.scaled(50, 50),
            cycling=replace(ring, momentum=0.98, simultaneous=True),
        ),
        "mog-wgan-gp": _runs(
            mog,
            blown_up=mog.scaled(100, 30),
            weak_discriminator=mog.scaled(1, 0.002),
            cycling=replace(mog, momentum=0.9, simultaneous=True).scaled(0.3, 0.05),
        ),
        "mnist-nsgan-batch": _runs(
            mnist,
            discriminator_wins=mnist.scaled(0.02, 4),
            no_gradient=replace(mnist, loss="minimax", head_start=300).scaled(1, 10),
            memorising=replace(mnist, training_rows=64),
            data_range=replace(mnist, data_scale=3.0),
        ),
        "mnist-lsgan-batch": _runs(
            squares,
            collapse=replace(squares, network="none").scaled(5, 0.2),
            blown_up=replace(squares, optimizer="sgd", lr_g=0.3, lr_d=0.3),
            steps_too_large=replace(squares, network="none").scaled(30, 60),
        ),
        "cifar10-hinge-spectral": _runs(
            cifar,
            weak_discriminator=cifar.scaled(1, 0.005),
            discriminator_wins=cifar.scaled(0.01, 1),
            memorising=replace(cifar, training_rows=10),
            data_range=replace(cifar, data_scale=4.0),
        ),
    }


def _more_tuning_runs():
    ring = Recipe("ring", "mlp", "wgan-gp", 4000, 5e-4, 2e-3, penalty=0.1, seed=1)
    mog = Recipe("mog", "mlp", "nsgan", 3000, 2e-2, 5e-2, "sgd", 0.0, seed=2)
    mnist = Recipe("mnist", "spectral", "nsgan", 1500, 1e-3, 4e-3, seed=3)
    critic = Recipe("mnist", "layer", "wgan-gp", 1500, 1e-3, 2e-3, momentum=0.0, penalty=10, seed=4)
    cifar = Recipe("cifar10", "batch", "lsgan", 1500, 8e-4, 4e-4, seed=5)
    return {
        "ring-wgan-gp": _runs(
            ring,
            weak_discriminator=ring.scaled(1, 0.005),
            cycling=replace(ring, momentum=0.95, simultaneous=True),
            blown_up=replace(ring, optimizer="sgd", penalty=0.0).scaled(100, 100),
        ),
        "mog-nsgan": _runs(
            mog,
            no_gradient=replace(mog, dead_units=True),
            steps_too_large=mog.scaled(30, 20),
            cycling=replace(mog, momentum=0.95, simultaneous=True).scaled(0.2, 0.1),
        ),
        "mnist-nsgan-spectral": _runs(
            mnist,
            collapse=replace(mnist, generator_steps=6, steps=600).scaled(4, 0.2),
            no_gradient=replace(mnist, network="batch", loss="minimax", head_start=500),
            discriminator_wins=mnist.scaled(0.01, 2),
            memorising=replace(mnist, training_rows=8),
        ),
        "mnist-wgan-gp-layer": _runs(
            critic,
            data_range=replace(critic, data_scale=2.5),
            weak_discriminator=critic.scaled(1, 0.003),
            blown_up=replace(critic, optimizer="sgd", lr_g=0.3, lr_d=0.3),
        ),
        "cifar10-lsgan-batch": _runs(
            cifar,
            collapse=replace(cifar, generator_steps=6, steps=600).scaled(4, 0.1),
            discriminator_wins=cifar.scaled(0.02, 5),
            memorising=replace(cifar, training_rows=16),
            data_range=replace(cifar, data_scale=127.5),
            steps_too_large=cifar.scaled(100, 200),
        ),
    }


def _test_runs():
    """No threshold or advice may be set by these. To tune on them, first write others."""
    ring = Recipe("ring", "mlp", "lsgan", 4000, 5e-4, 1e-3, r1=0.1, seed=11)
    mog = Recipe("mog", "mlp", "hinge", 3000, 2e-4, 1e-3, momentum=0.0, r1=0.1, seed=12)
    mnist = Recipe("mnist", "batch", "hinge", 1500, 1e-3, 5e-4, seed=13)
    heavy = Recipe("mnist", "layer", "lsgan", 1500, 5e-4, 5e-4, momentum=0.85, seed=14)
    cifar = Recipe("cifar10", "batch", "nsgan", 1500, 6e-4, 3e-4, seed=15)
    return {
        "ring-lsgan": _runs(
            ring,
            weak_discriminator=ring.scaled(1, 0.01),
            cycling=replace(ring, momentum=0.97, simultaneous=True),
            blown_up=replace(ring, optimizer="sgd", lr_g=1.0, lr_d=1.0),
            steps_too_large=ring.scaled(80, 60),
        ),
        "mog-hinge": _runs(
            mog,
            no_gradient=replace(mog, dead_units=True),
            steps_too_large=replace(mog, optimizer="sgd", lr_g=0.5, lr_d=0.8),
            cycling=replace(mog, momentum=0.95).scaled(5, 1),
        ),
        "mnist-hinge-batch": _runs(
            mnist,
            collapse=replace(mnist, network="none", generator_steps=4, steps=700).scaled(3, 0.3),
            no_gradient=replace(mnist, loss="minimax", head_start=400).scaled(1, 6),
            discriminator_wins=mnist.scaled(0.015, 3),
            memorising=replace(mnist, training_rows=32),
        ),
        "mnist-lsgan-layer": _runs(
            heavy,
            data_range=replace(heavy, data_scale=2.0),
            weak_discriminator=heavy.scaled(2, 0.01),
            blown_up=replace(heavy, optimizer="sgd", lr_g=0.2, lr_d=0.2),
        ),
        "cifar10-nsgan-batch": _runs(
            cifar,
            collapse=replace(cifar, network="none").scaled(8, 0.15),
            discriminator_wins=cifar.scaled(0.02, 8),
            memorising=replace(cifar, training_rows=24),
            data_range=replace(cifar, data_scale=5.0),
        ),
    }


PARTS = {"tuning": _first_tuning_runs() | _more_tuning_runs(), "test": _test_runs()}
