"""Peak memory and time on large networks, each job in a process of its own. It needs Linux.

Memory is what the process cannot give back: its resident pages, less those of mapped files.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import psutil
import torch
from baseline import critic_loss, generator_loss
from common import begin, header, parser, row, seconds
from torch import nn

import landscape as ls

SAMPLES = 16
BATCH_SIZE = 8
LATENT = 128


def dcgan():
    return ls.networks.DCGANGenerator(3, 300, LATENT), ls.networks.DCGANDiscriminator(
        3, 300, "none"
    )


def perceptrons():
    """Fully connected, so that hundreds of gradients of this size are bearable on a CPU."""
    pixels, width = 3 * 32 * 32, 5700
    generator = ls.networks.mlp(LATENT, pixels, width, depth=2)
    discriminator = ls.networks.mlp(pixels, 1, width, depth=2)
    return (
        nn.Sequential(generator, nn.Tanh(), nn.Unflatten(1, (3, 32, 32))),
        nn.Sequential(nn.Flatten(), discriminator),
    )


def build(networks, device):
    data = 2 * torch.rand(4 * SAMPLES, 3, 32, 32, generator=torch.Generator().manual_seed(0)) - 1
    options = {"samples": SAMPLES, "batch_size": BATCH_SIZE, "device": device}
    return ls.gan(*networks(), data, "nsgan", LATENT, **options)


def train(game, folder):
    """Two plain steps of Adam. The weights before and after are the other jobs' checkpoints."""
    generator, critic = (getattr(game, name).to(game.device) for name in game.players)
    optimizers = [torch.optim.Adam(network.parameters(), 2e-4) for network in (generator, critic)]

    def save(step):
        torch.save({"G": generator.state_dict(), "D": critic.state_dict()}, folder / f"{step}.pt")

    save(0)
    for batch in game.batches:
        fake = generator(batch.latent)
        optimizers[0].zero_grad()
        generator_loss(critic, fake, "nsgan").backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        critic_loss(critic, batch.real, fake.detach(), "nsgan").backward()
        optimizers[1].step()
    save(2)


def product(game, folder):
    operator = ls.jacobian(game, folder)
    operator.rmatvec(torch.randn(operator.shape[0]).numpy())


JOBS = {
    "plain training": train,
    "field": ls.field,
    "self-checked product": product,
    "health": ls.health,
    "path": lambda game, folder: ls.path_angle(game, folder, folder, progress=False),
    "top-10 spectrum": lambda game, folder: ls.spectrum(game, folder, 10, progress=False),
    "diagnose": lambda game, folder: ls.diagnose(game, folder, progress=False),
}
PLANS = {
    "dcgan": (dcgan, ["field", "self-checked product"]),
    "perceptrons": (perceptrons, ["field", "health", "path", "top-10 spectrum", "diagnose"]),
}


def work(networks, job, folder, device):
    torch.manual_seed(0)
    JOBS[job](build(networks, device), folder)


def measure(*arguments):
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    started = time.perf_counter()
    process.start()
    watched, peak = psutil.Process(process.pid), 0
    while process.is_alive():
        memory = watched.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        process.join(0.02)
    outcome = "failed" if process.exitcode else seconds(time.perf_counter() - started)
    return f"{peak / 2**30:.1f} GiB", outcome


def main():
    arguments = parser(__doc__)
    arguments.add_argument("plans", nargs="*", default=list(PLANS), help=" or ".join(PLANS))
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, help="by default each plan's own")
    options = arguments.parse_args()
    begin(options)
    header("Large networks", "Job", "Peak memory", "Time, with start-up")
    for name in options.plans:
        networks, jobs = PLANS[name]
        with torch.device("meta"):
            size = sum(p.numel() for network in networks() for p in network.parameters())
        with tempfile.TemporaryDirectory() as folder:
            for job in ["plain training", *(options.jobs or jobs)]:
                cells = measure(networks, job, Path(folder), options.device)
                row(f"{name}, {size / 1e6:.0f}M parameters", job, *cells)


if __name__ == "__main__":
    main()
