"""Peak host memory and time against the size of the sample, for the networks that analyses.py has trained."""

import multiprocessing
import resource

import torch
from common import hardware, parser, timed

import landscape as ls


def measure(work, samples, options):
    game = ls.Run(options.run).game(data=options.mnist, samples=samples, batch_size=100, device=options.device)
    if work == "path":
        seconds = timed(lambda: ls.path_angle(game, options.run, options.run, [1], progress=False))[0]
    else:
        operator = ls.jacobian(game, options.run)
        basis = torch.randn(101, operator.shape[0], device=game.device)  # as large as the solver's can grow
        operator.apply(basis[:1], transpose=True)
        seconds = timed(lambda: operator.apply(basis[1:2], transpose=True))[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    unit = "exact point" if work == "path" else "product"
    print(f"  {work:9} {samples:7,} samples   {peak:4.1f} GiB   {seconds:6.1f} s per {unit}", flush=True)


def main():
    (options := parser(__doc__)).add_argument("run", nargs="?", default="runs/bench/dcgan-nsgan")
    options = options.parse_args()
    print(hardware(options.device))
    for work, sizes in (("path", (5000, 50_000)), ("spectrum", (1000, 4000, 10_000))):
        for samples in sizes:
            process = multiprocessing.get_context("spawn").Process(target=measure, args=(work, samples, options))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
