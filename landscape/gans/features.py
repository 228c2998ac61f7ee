"""The networks that image scores look through: Inception, DINOv2, or a small classifier."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from landscape.errors import LandscapeError, cause
from landscape.files import atomic_write, cache_folder, require_version
from landscape.game.source import Source
from landscape.loading.read import read
from landscape.progress import progress_bar
from landscape.runtime import private_randomness

DINO_MODEL = "facebook/dinov2-small"
DINO_SIDE = 224  # the size at which Stein et al. (2023) compare generative models with it
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

CLASSIFIER_VERSION = 1
CLASSIFIER_EPOCHS = 6  # it is then 99% right on MNIST
CLASSIFIER_FEWEST_STEPS = 50
CLASSIFIER_ROWS = 60_000
CLASSIFIER_BATCH = 100
CLASSIFIER_TEST_ROWS = 2000
CLASSIFIER_RATE = 5e-3  # the peak of a one-cycle schedule


class Features(NamedTuple):
    """For each image. A network that does not classify has no logits."""

    features: Tensor
    logits: Tensor | None


Extractor = Callable[[Tensor], Features]


def _in_batches(network: Extractor, size: int, device: torch.device) -> Extractor:
    @torch.no_grad()
    def extract(images: Tensor) -> Features:
        parts = [network(chunk.to(device)) for chunk in images.split(size)]
        logits = [part.logits for part in parts if part.logits is not None]
        features = torch.cat([part.features for part in parts]).cpu()
        return Features(features, torch.cat(logits).cpu() if logits else None)

    return extract


def _unit_range(real: Tensor) -> Callable[[Tensor], Tensor]:
    """Maps images that are scaled like `real` to RGB in [0, 1]."""
    low, high = float(real.min()), float(real.max())
    if low >= -1 and high <= 1:
        low, high = -1.0 if low < 0 else 0.0, 1.0
    return lambda images: ((images - low) / (high - low)).clamp(0, 1).expand(-1, 3, -1, -1)


def inception_features(weights: str | None, real: Tensor, device: torch.device) -> Extractor:
    """torch-fidelity's InceptionV3, downloaded unless `weights` names a file."""
    from torch_fidelity import feature_extractor_inceptionv3 as inception  # slow to import

    with tempfile.TemporaryDirectory() as scratch:
        # torch-fidelity would unpickle the file unrestricted, so it gets a copy of the tensors.
        copy = None
        if weights:
            copy = Path(scratch) / "inception.pt"
            torch.save(read(Path(weights)).tensors, copy)
        try:
            layers = ["2048", "logits_unbiased"]
            network = inception.FeatureExtractorInceptionV3("inception-v3-compat", layers, copy)
        except (OSError, RuntimeError) as error:
            problem = f"{weights} does not hold" if weights else "Could not download"
            raise LandscapeError(
                f"{problem} torch-fidelity's Inception weights ({cause(error)}). Pass its file "
                "weights-inception-2015-12-05-6726825d.pth as --inception-weights, or use "
                "--score classifier."
            ) from error
    network.to(device)
    to_unit_range = _unit_range(real)

    def extract(images: Tensor) -> Features:
        return Features(*network(to_unit_range(images).mul(255).round().byte()))

    return _in_batches(extract, 50, device)


def dino_features(real: Tensor, device: torch.device) -> Extractor:
    """The class token of DINOv2 (Oquab et al., 2023), which was trained without labels."""
    try:
        from transformers import Dinov2Model
    except ImportError as error:
        raise LandscapeError(
            'The DINOv2 scores need an extra. In the clone, run: pip install ".[dino]"'
        ) from error
    try:
        network: nn.Module = Dinov2Model.from_pretrained(DINO_MODEL, use_safetensors=True)
    except OSError as error:
        raise LandscapeError(f"Could not download {DINO_MODEL} ({cause(error)}).") from error
    network.to(device).eval()
    to_unit_range = _unit_range(real)
    mean = torch.tensor(IMAGENET_MEAN, device=device).view(3, 1, 1)
    deviation = torch.tensor(IMAGENET_DEVIATION, device=device).view(3, 1, 1)

    def extract(images: Tensor) -> Features:
        pixels = interpolate(to_unit_range(images), DINO_SIDE, mode="bicubic", antialias=True)
        return Features(network((pixels.clamp(0, 1) - mean) / deviation).pooler_output, None)

    return _in_batches(extract, 25, device)


class _LeNet(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, 16, 5, 2, 2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 5, 2, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 8 * 8, 128),
            nn.ReLU(),
        )
        self.head = nn.Linear(128, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Features:
        if images.shape[2:] != (32, 32):
            images = interpolate(images, 32, mode="bilinear", antialias=True)
        features = self.body(images.float())
        return Features(features, self.head(features))


def classifier_features(
    source: Source, device: torch.device, progress: bool
) -> tuple[Extractor, float]:
    """A LeNet for the data's labels, and its held-out accuracy. It is trained once, and cached."""
    file = cache_folder() / f"classifier-{CLASSIFIER_VERSION}-{source.digest()}.pt"
    if not file.exists():
        with private_randomness(0, device), atomic_write(file) as stream:
            torch.save(_train_classifier(source, device, progress), stream)
    saved = torch.load(file, "cpu", weights_only=True)
    require_version(file, saved["version"], CLASSIFIER_VERSION)
    network = _LeNet(*saved["sizes"])
    network.load_state_dict(saved["weights"])
    return _in_batches(network.to(device), 250, device), saved["accuracy"]


def _train_classifier(source: Source, device: torch.device, progress: bool) -> dict[str, Any]:
    _, (images, labels) = source.draw(CLASSIFIER_ROWS)
    if labels is None or labels.ndim != 1 or labels.is_floating_point() or len(images) < 10:
        raise LandscapeError(
            "The classifier scores need ten or more images with class numbers. Use --score dino, "
            "--score inception or --score none."
        )
    images = images.to(device)
    classes, targets = labels.to(device).unique(return_inverse=True)
    test_rows = min(CLASSIFIER_TEST_ROWS, len(images) // 10)
    held_out, used = torch.randperm(len(images)).split([test_rows, len(images) - test_rows])
    sizes = (images.shape[1], len(classes))
    network = _LeNet(*sizes).to(device)
    steps = max(CLASSIFIER_FEWEST_STEPS, CLASSIFIER_EPOCHS * len(used) // CLASSIFIER_BATCH)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, CLASSIFIER_RATE, steps)
    with progress_bar("scoring classifier", progress) as report:
        for step in range(steps):
            index = used[torch.randint(len(used), (CLASSIFIER_BATCH,))]
            optimizer.zero_grad()
            cross_entropy(network(images[index]).logits, targets[index]).backward()
            optimizer.step()
            schedule.step()
            report(step + 1, steps)
    with torch.no_grad():
        guesses = network(images[held_out]).logits.argmax(1)
    return {
        "version": CLASSIFIER_VERSION,
        "sizes": sizes,
        "weights": network.state_dict(),
        "accuracy": float((guesses == targets[held_out]).float().mean()),
    }
