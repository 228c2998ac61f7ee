"""The settings of each study. A run's are those that differ from the defaults of `train`."""

from typing import Any, NamedTuple

Options = dict[str, Any]


class Recipe(NamedTuple):
    """Runs by name. Without options for `analyse`, they are only compared."""

    runs: dict[str, Options]
    seeds: int
    analysis: Options | None = None


# The paper's DCGAN at half its width, under Adam at the rate of the paper's NSGAN generator.
_ADAM: Options = {"optimizer": "alt-adam", "lr": 2e-4, "betas": (0.5, 0.999)}
_MNIST: Options = _ADAM | {"dataset": "mnist", "width": 32, "batch_size": 64, "steps": 8000}
_SMALL_RESNET: Options = {"width": 16, "latent": 64, "batch_size": 32, "ema": 0.99}
_INCEPTION: Options = {"score": "inception", "score_samples": 50_000}
_QUICK_ANALYSIS: Options = {"ends": 10, "samples": 1024, "spectrum_samples": 256}

_QUICK: dict[str, Options] = {
    "mog-nsgan": {"steps": 6000},
    "mog-wgan-gp": {"steps": 6000},
    "mnist-nsgan": _MNIST,
    "mnist-wgan-gp": _MNIST | {"critic_steps": 5, "steps": 5000},
    "cifar10-nsgan": _ADAM | {"width": 24, "latent": 64, "steps": 10_000},
    "cifar10-wgan-gp": _SMALL_RESNET | {"lr_g": 2e-4, "steps": 2000, "tail": 5},
}


def _landscapes(settings: dict[str, Options], analysis: Options) -> Recipe:
    runs = {}
    for dataset in ("mog", "mnist", "cifar10"):
        for loss in ("nsgan", "wgan-gp"):
            name = f"{dataset}-{loss}"
            runs[name] = {"dataset": dataset, "loss": loss} | settings.get(name, {})
    return Recipe(runs, 1, analysis)


def _controls(common: Options, analysis: Options) -> Recipe:
    """NSGAN on MNIST under Adam and Extra-Adam, and its discriminator against a fixed generator."""
    common = {"dataset": "mnist", "loss": "nsgan"} | common
    runs = {
        "adam": common | {"optimizer": "alt-adam"},
        "extra-adam": common | {"optimizer": "extra-adam"},
        "fixed-generator": common | {"optimizer": "alt-adam", "lr_g": 0.0, "steps": 2000},
    }
    return Recipe(runs, 1, analysis)


def _optimizers(common: Options, rate: float, seeds: int) -> Recipe:
    """The five rules of Gidel et al., with their rates' proportions."""
    runs = {}
    for rule in ("sim-adam", "alt-adam", "extra-adam", "past-extra-adam", "optimistic-adam"):
        critic_rate = 2.5 * rate if rule == "extra-adam" else rate
        settings = {"dataset": "cifar10", "loss": "wgan-gp", "optimizer": rule, "tail": 0}
        runs[rule] = settings | {"lr_d": critic_rate, "lr_g": critic_rate / 10} | common
    return Recipe(runs, seeds)


RECIPES = {
    "landscapes": {
        "quick": _landscapes(_QUICK, _QUICK_ANALYSIS),
        "paper": _landscapes(
            {"cifar10-nsgan": _INCEPTION, "cifar10-wgan-gp": _INCEPTION}, {"ends": 10}
        ),
    },
    "controls": {
        "quick": _controls(_MNIST, _QUICK_ANALYSIS),
        "paper": _controls({}, {"ends": 10}),
    },
    "optimizers": {
        "quick": _optimizers(_SMALL_RESNET | {"steps": 1000, "checkpoint_every": 250}, 1e-3, 3),
        "paper": _optimizers(_INCEPTION, 2e-4, 5),
    },
}
