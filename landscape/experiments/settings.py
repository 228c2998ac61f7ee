"""Everything that decides a run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from landscape.errors import LandscapeError, require_choice
from landscape.experiments.defaults import default_settings
from landscape.files import PathLike
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.losses import LOSSES
from landscape.gans.scores import Scoring
from landscape.optim.rules import RULES

IMAGE_CHANNELS = {"mnist": 1, "cifar10": 3}
DATASETS = (*MIXTURES, *IMAGE_CHANNELS)
PATHS = ("data", "model", "inception_weights")
ONLY_FOR_NETWORK = {"norm": "dcgan", "depth": "mlp", "points": "mlp"}

Rate = Annotated[float, Field(ge=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """A run's settings. With a model file, None leaves the choice to that file.

    Attributes:
        dataset: `mog`, `ring`, `grid`, `mnist` or `cifar10`. It sets the other defaults.
        model: A model file, in place of a dataset.
        arguments: Those of the model file's `game()`.
        data: Where the data is.
        points: The size of a mixture's dataset.
        network: `mlp`, `dcgan` or `resnet`.
        width: Hidden units, or the channels of the narrowest layer.
        depth: The hidden layers of an MLP.
        norm: In a DCGAN's discriminator: `spectral`, `batch`, `instance`, `layer` or `none`.
        latent: The latent's dimension.
        loss: As for `gan`, like `penalty`, `penalty_at`, `r1` and `r2`.
        optimizer: The update rule.
        lr_g: The generator's rate, or the first player's. `lr` sets both rates.
        lr_d: The discriminator's rate, and that of any other player.
        betas: Adam's two decay rates.
        critic_steps: Discriminator updates for each generator update.
        clip: Keep the discriminator's weights within ± this.
        ema: The decay of the exponential average. A uniform average is kept too.
        batch_size: Samples for each gradient.
        steps: Generator updates.
        seed: Fixes the initial weights and every draw.
        checkpoint_every: By default a tenth of the steps.
        tail: How many more checkpoints to keep at the end, 1% of the run apart.
        log_every: By default 1% of the steps, and at most 100.
        score: `auto`, `classifier`, `dino`, `inception` or `none`.
        score_samples: Samples for each score.
        inception_weights: A local copy of torch-fidelity's weights.
    """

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
    score: Literal["auto", "classifier", "dino", "inception", "none"] = "auto"
    score_samples: Annotated[int, Field(ge=20)] = 5000
    inception_weights: str | None = None

    @property
    def _one_percent(self) -> int:
        return max(1, self.steps // 100)

    def checkpoint_steps(self) -> set[int]:
        """Step 0, regular intervals, and a dense tail for bands over end points."""
        regular = range(0, self.steps, self.checkpoint_every or max(1, self.steps // 10))
        tail_start = max(0, self.steps - self.tail * self._one_percent)
        return {*regular, *range(self.steps, tail_start, -self._one_percent), self.steps}

    def logs(self, step: int) -> bool:
        """Whether `step` gets a row in the log."""
        return step % (self.log_every or min(100, self._one_percent)) == 0

    def scoring(self) -> Scoring:
        mixture = None if self.data else MIXTURES.get(self.dataset or "")
        return Scoring(self.score, self.score_samples, self.inception_weights, mixture)

    def portable(self) -> "Settings":
        """For sharing: files by their names alone, and no folder of data that can be downloaded."""
        changes: dict[str, Any] = {}
        for key in PATHS:
            if getattr(self, key):
                changes[key] = Path(getattr(self, key)).name
        if self.dataset in IMAGE_CHANNELS and not Path(self.data or "").suffix:
            changes["data"] = None
        changes["arguments"] = {name: without_folders(v) for name, v in self.arguments.items()}
        return self.model_copy(update=changes)


def without_folders(value: Any) -> Any:
    """An absolute path as its file's name. Any other value stays as it is."""
    return Path(value).name if isinstance(value, str) and Path(value).anchor else value


def tidy(options: Mapping[str, Any]) -> dict[str, Any]:
    """Only the options that are set, with absolute paths, and with `lr` given to both players."""
    given = {name.replace("-", "_"): value for name, value in options.items() if value is not None}
    for name in given:
        require_choice("setting", name, ["lr", *Settings.model_fields])
    if "lr" in given:
        rate = given.pop("lr")
        given = {"lr_g": rate, "lr_d": rate} | given
    for name in given.keys() & PATHS:
        given[name] = str(Path(str(given[name])).expanduser().resolve())
    return given


def resolve(options: Mapping[str, Any]) -> Settings:
    """The given settings on top of the defaults for their dataset, loss and optimiser."""
    given = tidy(options)
    if ("dataset" in given) == ("model" in given):
        raise LandscapeError(f"Name either a dataset ({', '.join(DATASETS)}) or a model file.")
    for name, choices in (("dataset", DATASETS), ("loss", LOSSES), ("optimizer", RULES)):
        if name in given:
            require_choice(name, given[name], choices)
    defaults = default_settings(given.get("dataset"), given.get("loss"), given.get("optimizer"))
    settings = validate(defaults | given)
    if settings.dataset and (settings.network == "mlp") != (settings.dataset in MIXTURES):
        raise LandscapeError(
            f"The network {settings.network!r} does not fit the dataset {settings.dataset!r}."
        )
    for name in ("network", "width", "latent", *ONLY_FOR_NETWORK):
        applies = not settings.model and ONLY_FOR_NETWORK.get(name) in (None, settings.network)
        if name in given and not applies:
            subject = settings.network or "a model file"
            raise LandscapeError(f"`{name}` has no effect on {subject}; leave it out.")
    return settings


def validate(values: Mapping[str, Any]) -> Settings:
    for name, value in values.items():
        if isinstance(value, bool):  # pydantic would read it as 0 or 1
            raise LandscapeError(
                f"Bad settings. `{name}` is {value}, and no setting is true or false."
            )
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = [
            f"`{problem['loc'][0]}` is {problem['input']!r}: {problem['msg'].lower()}"
            for problem in error.errors()
        ]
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
    for name in values.keys() & PATHS:
        values[name] = file.parent / Path(str(values[name])).expanduser()
    return tidy(values)
