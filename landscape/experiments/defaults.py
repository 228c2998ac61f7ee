"""The defaults for each dataset, loss and update rule. docs/training.md has their sources."""

from typing import Any

from landscape.optim.rules import RULES

Defaults = dict[str, Any]


def default_settings(dataset: str | None, loss: str | None, optimizer: str | None) -> Defaults:
    loss = loss or "nsgan"
    rule = optimizer or ("extragradient" if dataset == "mog" else "extra-adam")
    defaults: Defaults = {"optimizer": rule}
    if dataset is not None:
        defaults |= {"loss": loss, **_BY_DATASET[dataset](loss, rule)}
    if dataset != "mog" and not RULES[rule].adam:
        defaults |= {"lr_g": 0.01, "lr_d": 0.01}
    if loss == "wgan":
        defaults["clip"] = 0.1 if defaults.get("network") == "mlp" else 0.01
    return defaults


def _two_gaussians(loss: str, rule: str) -> Defaults:
    defaults: Defaults = {"network": "mlp", "width": 100, "steps": 30_000}
    if RULES[rule].adam:
        defaults |= {"lr_g": 2e-4, "lr_d": 1e-3}
    else:
        # The paper's 0.1 for the discriminator stalls at a false fixed point, or diverges.
        defaults |= {"lr_g": 0.005 if loss.startswith("wgan") else 0.03, "lr_d": 0.03}
    if loss == "wgan-gp":
        defaults |= {"penalty": 0.1, "penalty_at": "real"}
    return defaults


def _mixture_in_the_plane(loss: str, rule: str) -> Defaults:
    defaults: Defaults = {"network": "mlp", "width": 128, "depth": 3, "latent": 16}
    defaults |= {
        "batch_size": 256,
        "steps": 10_000,
        "lr_g": 5e-4,
        "lr_d": 1e-3,
        "betas": (0.5, 0.9),
    }
    if loss == "wgan-gp":
        defaults["penalty"] = 0.1
    return defaults


def _mnist(loss: str, rule: str) -> Defaults:
    defaults: Defaults = {"network": "dcgan", "width": 64, "batch_size": 100}
    defaults |= {"lr_g": 2e-4, "lr_d": 5e-5}
    if loss.startswith("wgan"):
        defaults |= {"lr_g": 8.6e-5, "lr_d": 8.6e-5, "critic_steps": 5, "steps": 40_000}
    if rule == "extra-adam":
        defaults["betas"] = (0.9, 0.999)
    return defaults


def _cifar10(loss: str, rule: str) -> Defaults:
    defaults: Defaults = {"network": "dcgan", "width": 64, "batch_size": 64, "latent": 128}
    defaults["ema"] = 0.9999
    if loss.startswith("wgan"):
        rate = 5e-4 if rule == "extra-adam" else 2e-4
        defaults |= {"network": "resnet", "width": 128, "steps": 500_000, "betas": (0.5, 0.9)}
        defaults |= {
            "lr_g": rate / 10,
            "lr_d": rate,
            "critic_steps": 5 if rule == "alt-adam" else 1,
        }
    return defaults


_BY_DATASET = {
    "mog": _two_gaussians,
    "ring": _mixture_in_the_plane,
    "grid": _mixture_in_the_plane,
    "mnist": _mnist,
    "cifar10": _cifar10,
}
