"""Everything that decides a run, with the defaults for each dataset and loss."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from landscape.errors import LandscapeError, require_choice
from landscape.files import PathLike
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.losses import LOSSES
from landscape.optim.rules import RULES

IMAGE_CHANNELS = {"mnist": 1, "cifar10": 3}
DATASETS = (*MIXTURES, *IMAGE_CHANNELS)
PATHS = ("data", "model", "inception_weights")

Rate = Annotated[float, Field(ge=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """docs/training.md explains each setting. With a model file, None leaves the choice to that file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dataset: str | None = None
    model: str | None = None
    arguments: dict[str, Any] = {}
    data: str | None = None
    points: PositiveInt = 10_000

    network: Literal["mlp", "dcgan", "resnet"] | None = None
    width: PositiveInt | None = None
    depth: PositiveInt = 1
    norm: Literal["spectral", "batch", "instance", "layer", "none"] = "spectral"
    latent: PositiveInt = 100

    loss: str | None = None
    penalty: Rate | None = None
    penalty_at: Literal["between", "real"] | None = None
    r1: Rate | None = None
    r2: Rate | None = None

    optimizer: str = "extra-adam"
    lr_g: Rate = 2e-4
    lr_d: Rate = 2e-4
    betas: tuple[Decay, Decay] = (0.5, 0.999)
    critic_steps: PositiveInt = 1
    clip: Annotated[float, Field(gt=0)] | None = None
    ema: Decay = 0.999
    batch_size: PositiveInt | None = None
    steps: PositiveInt = 100_000
    seed: int = 0

    checkpoint_every: PositiveInt | None = None
    tail: Annotated[int, Field(ge=0)] = 10
    log_every: PositiveInt | None = None
    score: Literal["auto", "classifier", "inception", "none"] = "auto"
    score_samples: Annotated[int, Field(ge=20)] = 5000
    inception_weights: str | None = None

    def checkpoint_steps(self) -> set[int]:
        """Step 0, regular intervals, and `tail` more that are 1% of the run apart, for bands over end points."""
        spacing = max(1, self.steps // 100)
        tail = range(self.steps, max(0, self.steps - self.tail * spacing), -spacing)
        return {*range(0, self.steps, self.checkpoint_every or max(1, self.steps // 10)), *tail, self.steps}

    def logs(self, step: int) -> bool:
        return step % (self.log_every or min(100, max(1, self.steps // 100))) == 0


def _defaults(dataset: str | None, loss: str, optimizer: str | None) -> dict[str, Any]:
    wasserstein = loss.startswith("wgan")
    rule = optimizer or {"mog": "extragradient"}.get(dataset or "", "extra-adam")
    adam = RULES[rule].adam
    found: dict[str, Any] = {}
    if dataset == "mog":
        found = {"network": "mlp", "width": 100, "steps": 30_000}
        # The paper's rates (0.1 for the discriminator) stall at false fixed points of extragradient, or diverge.
        found |= {"lr_g": 0.005 if wasserstein else 0.03, "lr_d": 0.03}
        found |= {"lr_g": 2e-4, "lr_d": 1e-3} if adam else {}
        found |= {"penalty": 0.1, "penalty_at": "real"} if loss == "wgan-gp" else {}
    elif dataset in MIXTURES:
        found = {"network": "mlp", "width": 128, "depth": 3, "latent": 16, "batch_size": 256, "steps": 10_000}
        found |= {"lr_g": 5e-4, "lr_d": 1e-3, "betas": (0.5, 0.9)}
        found |= {"penalty": 0.1} if loss == "wgan-gp" else {}
    elif dataset == "mnist":
        found = {"network": "dcgan", "width": 64, "batch_size": 100, "lr_g": 2e-4, "lr_d": 5e-5}
        found |= {"lr_g": 8.6e-5, "lr_d": 8.6e-5, "critic_steps": 5, "steps": 40_000} if wasserstein else {}
        found |= {"betas": (0.9, 0.999)} if rule == "extra-adam" else {}
    elif dataset == "cifar10":
        found = {"network": "dcgan", "width": 64, "batch_size": 64, "latent": 128, "ema": 0.9999}
        if wasserstein:
            rate = 5e-4 if rule == "extra-adam" else 2e-4
            found |= {"network": "resnet", "width": 128, "steps": 500_000, "betas": (0.5, 0.9)}
            found |= {"lr_g": rate / 10, "lr_d": rate, "critic_steps": 5 if rule == "alt-adam" else 1}
    if dataset != "mog" and not adam:
        found |= {"lr_g": 0.01, "lr_d": 0.01}
    found |= {"clip": 0.1 if dataset in MIXTURES else 0.01} if loss == "wgan" else {}
    return found | {"optimizer": rule} | ({"loss": loss} if dataset else {})


def tidy(options: Mapping[str, Any]) -> dict[str, Any]:
    """Known names only, without those left at None, with absolute paths and with `lr` spread to both players."""
    given = {name.replace("-", "_"): value for name, value in options.items() if value is not None}
    for name in given:
        require_choice("setting", name, ["lr", *Settings.model_fields])
    if "lr" in given:
        given = dict.fromkeys(("lr_g", "lr_d"), given.pop("lr")) | given
    return given | {name: str(Path(str(given[name])).expanduser().resolve()) for name in PATHS if name in given}


def portable(settings: Settings) -> Settings:
    """For sharing: files by their names alone, and no folder of a dataset that can be downloaded."""
    names: dict[str, Any] = {key: Path(path).name for key in PATHS if (path := getattr(settings, key))}
    if settings.dataset in IMAGE_CHANNELS and not Path(names.get("data", "")).suffix:
        names["data"] = None
    arguments = {k: Path(v).name if isinstance(v, str) and Path(v).anchor else v for k, v in settings.arguments.items()}
    return settings.model_copy(update=names | {"arguments": arguments})


def resolve(options: Mapping[str, Any]) -> Settings:
    """The given settings on top of the defaults for their dataset, loss and optimiser."""
    given = tidy(options)
    if ("dataset" in given) == ("model" in given):
        raise LandscapeError(f"Name either a dataset ({', '.join(DATASETS)}) or a model file.")
    for name, choices in (("dataset", DATASETS), ("loss", LOSSES), ("optimizer", RULES)):
        if name in given:
            require_choice(name, given[name], choices)
    settings = validate(_defaults(given.get("dataset"), given.get("loss", "nsgan"), given.get("optimizer")) | given)
    if settings.dataset and (settings.network == "mlp") != (settings.dataset in MIXTURES):
        raise LandscapeError(f"The network {settings.network!r} does not fit the dataset {settings.dataset!r}.")
    applies = {"norm": "dcgan", "depth": "mlp", "points": "mlp"}
    for name in ("network", "width", "latent", *applies):
        if name in given and (settings.model or applies.get(name, settings.network) != settings.network):
            raise LandscapeError(f"`{name}` has no effect on {settings.network or 'a model file'}; leave it out.")
    return settings


def validate(values: Mapping[str, Any]) -> Settings:
    for name in (name for name, value in values.items() if isinstance(value, bool)):  # pydantic would read 0 or 1
        raise LandscapeError(f"Bad settings. `{name}` is {values[name]}, and no setting is true or false.")
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = [f"`{e['loc'][0]}` is {e['input']!r}: {e['msg'].lower()}" for e in error.errors()]
        raise LandscapeError(f"Bad settings. {'; '.join(problems)}.") from None


def read_toml(path: PathLike) -> dict[str, Any]:
    """Settings from a file. Paths in it are relative to the file."""
    file = Path(path).expanduser()
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise LandscapeError(f"Cannot read {file}: {error.strerror}.") from error
    except ValueError as error:
        raise LandscapeError(f"{file} is not a TOML file in UTF-8: {error}.") from error
    return tidy(values | {name: file.parent / Path(str(values[name])).expanduser() for name in PATHS if name in values})
