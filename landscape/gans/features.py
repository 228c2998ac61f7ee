"""The networks that image scores look through: Inception, or a small classifier of the dataset's own labels."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from landscape.errors import LandscapeError, cause
from landscape.experiments.training.build import data_fingerprint
from landscape.files import atomic_write, cache_folder, require_version
from landscape.gans.gan import GAN
from landscape.loading.read import read
from landscape.progress import progress_bar
from landscape.runtime import private_randomness

Features = Callable[[Tensor], tuple[Tensor, Tensor]]  # images to (features, logits), on the CPU

CLASSIFIER_VERSION = 1
CLASSIFIER_EPOCHS, CLASSIFIER_FEWEST_STEPS, CLASSIFIER_ROWS, CLASSIFIER_BATCH = 6, 50, 60_000, 100


def _batched(network: Callable[[Tensor], tuple[Tensor, Tensor]], size: int, device: torch.device) -> Features:
    @torch.no_grad()
    def features(images: Tensor) -> tuple[Tensor, Tensor]:
        hidden, logits = zip(*(network(chunk.to(device)) for chunk in images.split(size)), strict=True)
        return torch.cat(hidden).cpu(), torch.cat(logits).cpu()

    return features


def inception_features(weights: str | None, real: Tensor, device: torch.device) -> Features:
    """torch-fidelity's InceptionV3, downloaded unless `weights` names a file. `real` shows the pixels' range."""
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3  # slow to import

    with tempfile.TemporaryDirectory() as scratch:
        # torch-fidelity would unpickle the file unrestricted, so it gets a copy of just the tensors.
        copy = Path(scratch) / "inception.pt" if weights else None
        if weights and copy:
            torch.save(read(Path(weights)).tensors, copy)
        try:
            network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048", "logits_unbiased"], copy)
        except (OSError, RuntimeError) as error:
            problem = f"{weights} does not hold" if weights else "Could not download"
            raise LandscapeError(
                f"{problem} torch-fidelity's Inception weights ({cause(error)}). Pass its file "
                "weights-inception-2015-12-05-6726825d.pth as --inception-weights, or use --score classifier."
            ) from error
    network.to(device)
    low, high = float(real.min()), float(real.max())
    if low >= -1 and high <= 1:
        low, high = -1.0 if low < 0 else 0.0, 1.0

    def forward(images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = ((images - low) * (255 / (high - low))).round().clamp(0, 255).byte()
        return network(pixels.expand(-1, 3, -1, -1))

    return _batched(forward, 50, device)


class _LeNet(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        first, second = nn.Conv2d(channels, 16, 5, 2, 2), nn.Conv2d(16, 32, 5, 2, 2)
        top = [nn.Flatten(), nn.Linear(32 * 8 * 8, 128), nn.ReLU()]
        self.body, self.head = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), *top), nn.Linear(128, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(
            images
            if images.shape[2:] == (32, 32)
            else nn.functional.interpolate(images, 32, mode="bilinear", antialias=True)
        )
        return features, self.head(features)


def classifier_features(game: GAN, progress: bool) -> tuple[Features, float]:
    """A LeNet for the game's data, and its held-out accuracy. It is trained once per dataset and then cached."""
    file = cache_folder() / f"classifier-{CLASSIFIER_VERSION}-{data_fingerprint(game)}.pt"
    if not file.exists():
        with private_randomness(0, game.device), atomic_write(file) as stream:
            torch.save(_train_classifier(game, progress), stream)
    saved = torch.load(file, "cpu", weights_only=True)
    require_version(file, saved["version"], CLASSIFIER_VERSION)
    network = _LeNet(*saved["sizes"])
    network.load_state_dict(saved["weights"])
    return _batched(network.to(game.device), 250, game.device), saved["accuracy"]


def _train_classifier(game: GAN, progress: bool) -> dict:
    images, *labels = (column.to(game.device) for column in game.source.draw(CLASSIFIER_ROWS)[1])
    if not labels or labels[0].ndim != 1 or labels[0].is_floating_point() or len(images) < 10:
        raise LandscapeError(
            "The classifier scores need ten or more images with class numbers. Use --score inception or --score none."
        )
    classes, targets = labels[0].unique(return_inverse=True)
    order = torch.randperm(len(images))
    held, used = order[: min(2000, len(order) // 10)], order[min(2000, len(order) // 10) :]
    sizes = (images.shape[1], len(classes))
    network = _LeNet(*sizes).to(game.device)
    steps = max(CLASSIFIER_FEWEST_STEPS, CLASSIFIER_EPOCHS * len(used) // CLASSIFIER_BATCH)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, steps)
    with progress_bar("scoring classifier", progress) as report:
        for step in range(steps):
            index = used[torch.randint(len(used), (CLASSIFIER_BATCH,))]
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[index].float())[1], targets[index]).backward()
            optimizer.step()
            schedule.step()
            report(step + 1, steps)
    guesses = _batched(network, 250, game.device)(images[held].float())[1].argmax(1)
    accuracy = float((guesses == targets[held].cpu()).float().mean())
    return {"version": CLASSIFIER_VERSION, "sizes": sizes, "weights": network.state_dict(), "accuracy": accuracy}
