"""What the benchmarks share: their options, their games, the clock and the tables."""

import argparse
import copy
import os
import platform
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import landscape as ls

HERE = Path(__file__).parent
SHIPPED = HERE.parent / "checkpoints"

_BRIEFLY = {"optimizer": "alt-adam", "critic_steps": 1, "tail": 0, "score": "none"}
# Networks that are trained when they are first asked for.
TRAINED_HERE = {
    "paper-dcgan": _BRIEFLY | {"dataset": "mnist", "lr": 5e-4, "batch_size": 32, "steps": 400},
    "mlp": _BRIEFLY | {"model": str(HERE / "mlp.py"), "lr": 3e-4, "steps": 3000},
}


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--mnist", help="MNIST's folder, if it is not to be downloaded")
    options.add_argument("--cifar10", help="CIFAR-10's folder or .npz file, likewise")
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return options


def add_cases(options, default):
    options.add_argument(
        "cases",
        nargs="*",
        default=default,
        help=f"shipped runs, run folders, {', '.join(TRAINED_HERE)}, or for a model file on MNIST "
        "MODEL.py,START,END",
    )


class Case(NamedTuple):
    """A game, its two checkpoints, and the words that name all three to a command."""

    name: str
    game: ls.Game
    start: ls.Checkpoint
    end: ls.Checkpoint
    words: list[str]

    def on(self, samples):
        """A new game, so that its set-up is timed too. A mixture keeps all its points."""
        is_one_batch = len(self.game.batches) == 1
        return ls.gan(**self.game.arguments | ({} if is_one_batch else {"samples": samples}))

    def plain_networks(self, at):
        """Copies of the networks as a script would run them, up to the logit."""
        self.game.restore(at)
        networks = {name: copy.deepcopy(getattr(self.game, name)) for name in self.game.players}
        return {name: without_sigmoid(net).to(self.game.device) for name, net in networks.items()}


def open_case(name, options):
    if "," in name:
        model, start, end = name.split(",")
        data = options.mnist
        game = ls.game_from_file(model, data=data).replace(device=options.device)
        name, words = Path(model).name, ["--model", model, "--start", start, "--end", end]
    else:
        folder = SHIPPED / name if (SHIPPED / name).exists() else Path(name)
        if name in TRAINED_HERE:
            folder = Path("runs/bench", name)
            settings = TRAINED_HERE[name] | {"data": options.mnist, "device": options.device}
            ls.train(out=folder, resume=True, **settings)
        run = ls.Run(folder)
        data = vars(options).get(run.settings.dataset or "mnist")
        game = run.game(data=data, device=options.device)
        start, end, words = folder, folder, [str(folder)]
    words += [f"--device={options.device}", *([f"--data={data}"] if data else [])]
    return Case(name, game, ls.load(game, start, step="first"), ls.load(game, end), words)


def without_sigmoid(network):
    if not isinstance(network, nn.Sequential):
        return network
    return nn.Sequential(*(layer for layer in network if not isinstance(layer, nn.Sigmoid)))


def timed(work, *args, **kwargs):
    """The seconds that a call takes, with a GPU's queue drained, and what it returns."""
    drain = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    drain()
    start = time.perf_counter()
    result = work(*args, **kwargs)
    drain()
    return time.perf_counter() - start, result


def begin(options):
    """Name the hardware, and give plain PyTorch the precision that the analyses use."""
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    name = f"{os.cpu_count()} {platform.machine()} cores"
    if options.device != "cpu":
        name = torch.cuda.get_device_name()
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}")


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def seconds(value):
    return f"{value:,.0f} s" if value >= 10 else f"{value:.2g} s"
