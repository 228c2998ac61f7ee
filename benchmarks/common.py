"""What the benchmarks share: their options, the clock and the hardware's name."""

import argparse
import os
import platform
import time

import torch


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--mnist", help="MNIST's folder, if it is not to be downloaded")
    options.add_argument("--cifar10", help="CIFAR-10's folder or .npz file, if it is not to be downloaded")
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return options


def timed(work):
    """The seconds that `work()` takes, with a GPU's queue drained, and what it returns."""
    drain = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    drain()
    start = time.perf_counter()
    result = work()
    drain()
    return time.perf_counter() - start, result


def hardware(device):
    name = torch.cuda.get_device_name() if device != "cpu" else f"{os.cpu_count()} {platform.machine()} cores"
    return f"{name}, torch {torch.__version__}"
