"""The settings of each study. A run's are those that differ from the defaults of `train`."""

from typing import Any, NamedTuple

LOSSES = ("nsgan", "wgan-gp")


class Recipe(NamedTuple):
    runs: dict[str, dict[str, Any]]
    seeds: int
    analysis: dict[str, int] | None = None  # options of `analyse`; without them the runs are only compared


def _landscapes(settings: dict[str, dict[str, Any]], common: dict[str, Any], analysis: dict[str, int]) -> Recipe:
    runs = {
        f"{dataset}-{loss}": {"dataset": dataset, "loss": loss} | common | settings.get(f"{dataset}-{loss}", {})
        for dataset in ("mog", "mnist", "cifar10")
        for loss in LOSSES
    }
    return Recipe(runs, 1, analysis)


def _optimizers(common: dict[str, Any], rate: float, seeds: int) -> Recipe:
    """Gidel et al.'s five rules. Their ResNet's other settings are the defaults, and its generator's rate a tenth."""
    runs = {}
    for rule in ("sim-adam", "alt-adam", "extra-adam", "past-extra-adam", "optimistic-adam"):
        own = rate * (2.5 if rule == "extra-adam" else 1)
        rates = {"lr_d": own, "lr_g": own / 10}
        runs[rule] = {"dataset": "cifar10", "loss": "wgan-gp", "optimizer": rule, "tail": 0} | rates | common
    return Recipe(runs, seeds)


_SMALL_RESNET = {"width": 16, "latent": 64, "batch_size": 32, "ema": 0.99}
_QUICK: dict[str, dict[str, Any]] = {
    "mog-nsgan": {"steps": 6000},
    "mog-wgan-gp": {"steps": 6000},
    "mnist-nsgan": {"width": 24, "latent": 32, "batch_size": 64, "steps": 8000}
    | {"optimizer": "alt-adam", "lr_g": 4e-4, "lr_d": 1e-3, "betas": (0.5, 0.99)},
    "mnist-wgan-gp": {"width": 20, "latent": 16, "norm": "layer", "batch_size": 32, "steps": 9000}
    | {"optimizer": "alt-adam", "lr_g": 1e-3, "lr_d": 2e-3, "betas": (0.0, 0.99), "critic_steps": 1},
    "cifar10-nsgan": {"width": 24, "latent": 64, "norm": "batch", "ema": 0.99, "steps": 3000}
    | {"optimizer": "optimistic-adam", "lr": 3e-4, "betas": (0.5, 0.99)},
    "cifar10-wgan-gp": _SMALL_RESNET | {"lr_g": 2e-4, "steps": 2000},
}
_INCEPTION = {"score": "inception", "score_samples": 50_000}

RECIPES = {
    "landscapes": {
        "quick": _landscapes(_QUICK, {"tail": 5}, {"spectrum_samples": 512}),
        "paper": _landscapes({f"cifar10-{loss}": _INCEPTION for loss in LOSSES}, {}, {"ends": 10}),
    },
    "optimizers": {
        "quick": _optimizers(_SMALL_RESNET | {"steps": 1000, "checkpoint_every": 250}, 1e-3, 3),
        "paper": _optimizers(_INCEPTION, 2e-4, 5),
    },
}
