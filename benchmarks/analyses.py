"""Paths, fields and spectra beside the baseline's, with their accuracy. Networks are trained first if need be."""

import copy
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import hardware, parser, timed
from torch import nn

import landscape as ls

QUICK = {"optimizer": "sim-adam", "critic_steps": 1, "betas": (0.5, 0.9), "tail": 0, "score": "none"}
CASES = {
    "dcgan-nsgan": {"dataset": "mnist", "loss": "nsgan", "lr": 5e-4, "batch_size": 32, "steps": 600, **QUICK},
    "dcgan-wgan-gp": {"dataset": "mnist", "loss": "wgan-gp", "lr": 5e-4, "batch_size": 32, "steps": 600, **QUICK},
    "resnet": {"dataset": "cifar10", "loss": "wgan-gp", "width": 12, "lr": 5e-4, "steps": 300, **QUICK},
    "mlp": {"model": str(Path(__file__).with_name("mlp.py")), "lr": 3e-4, "steps": 3000, **QUICK}
    | {"optimizer": "alt-adam", "betas": (0.5, 0.99)},
}
SHIPPED = [f"checkpoints/{name}" for name in ("mnist-nsgan", "mnist-wgan-gp", "mog-nsgan", "mog-wgan-gp")]


class Bench:
    def __init__(self, game, start, end, words, options):
        self.game = game
        self.ends, self.words, self.options = [ls.load(game, start, step="first"), ls.load(game, end)], words, options
        self.baseline = runpy.run_path(options.baseline)
        self.states = []
        for checkpoint in self.ends:
            game.restore(checkpoint)
            self.nets = {name: plain(copy.deepcopy(getattr(game, name))).to(game.device) for name in game.players}
            self.states.append({name: copy.deepcopy(net.state_dict()) for name, net in self.nets.items()})

    def sample(self, count):
        """A new game, so that its set-up and self-check are timed too, and its batches for the baseline."""
        whole = len(self.game.batches) == 1
        game = ls.gan(**self.game.arguments | ({} if whole else {"samples": count, "batch_size": 100}))
        return game, [(batch.real, batch.latent) for batch in game.batches]

    def command(self, *words):
        with tempfile.TemporaryDirectory() as out:
            batches = [] if len(self.game.batches) == 1 else ["--batch-size=100"]
            line = [sys.executable, "-m", "landscape", *words, *self.words, *batches, "--out", out]
            return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]

    def path(self):
        game, batches = self.sample(self.options.path_samples)
        ours, path = timed(lambda: ls.path_angle(game, *self.ends, progress=False))
        # Half of the checks go where the curve is steepest, and all of them between our points.
        middles, count = (path.alpha[1:] + path.alpha[:-1]) / 2, self.options.checks
        steep = np.argsort(-np.abs(np.diff(path.cosine)))[: count // 2]
        rest = np.delete(middles, steep)
        alphas = np.unique([*middles[steep], *rest[np.linspace(0, len(rest) - 1, count - len(steep)).astype(int)]])
        every = max(1, len(alphas) // self.options.baseline_points)
        theirs, each, exact = [], [], []
        for index, alpha in enumerate(alphas):
            if index % every == 0:
                arguments = (self.nets, *self.states, batches, game.objective.loss, [alpha])
                theirs.append(timed(lambda arguments=arguments: self.baseline["path"](*arguments))[0])
            seconds, point = timed(lambda alpha=alpha: ls.path_angle(game, *self.ends, [alpha], progress=False))
            each.append(seconds), exact.append((point.cosine[0], point.norm[0]))
        cosine, norm = np.array(exact).T
        errors = (
            np.abs(np.interp(alphas, path.alpha, path.cosine) - cosine).max() / np.ptp([*path.cosine, *cosine]),
            np.abs(np.interp(alphas, path.alpha, path.norm) / norm - 1).max(),
        )
        remark = f"{len(path.alpha)} points, {path.samples.mean():.0f} samples each; worst of {len(alphas)} checks: "
        remark = remark if path.resolved else f"NOT RESOLVED; {remark}"
        row("path", 100 * np.median(theirs), ours, remark + "cosine {:.1%}, norm {:.1%}".format(*errors))
        row("field", np.median(theirs), np.median(each), f"{game.samples} samples, exact")
        if self.options.command_line:
            row("path, command", 100 * np.median(theirs), self.command("path", f"--samples={game.samples}"))

    def spectra(self):
        game, batches = self.sample(self.options.spectrum_samples)

        def three(k=20, **options):
            return [ls.spectrum(game, self.ends[1], k, p, progress=False, **options) for p in (None, *game.players)]

        ours, found = timed(three)
        for name, net in self.nets.items():
            net.load_state_dict(self.states[1][name])
        theirs, _ = timed(lambda: self.baseline["spectra"](self.nets, batches, game.objective.loss))
        remark = f"{game.samples} samples; products {[s.products for s in found]}"
        if self.options.exact_spectra:
            errors = [error(s.eigenvalues, t.eigenvalues) for s, t in zip(found, three(25, tol=1e-4), strict=True)]
            remark += f"; worst error {max(errors):.1e}"
        row("spectra", theirs, ours, remark + ("" if all(s.converged for s in found) else "; NOT CONVERGED"))
        if self.options.command_line:
            row("spectra, command", theirs, self.command("spectrum", "--end-only", f"--samples={game.samples}"))


def error(found, exact):
    """Relative, and by rank as well as by position, so that a skipped eigenvalue counts."""
    nearest = (np.abs(found[:, None] - exact) / np.abs(exact)).min(1)
    return max(nearest.max(), np.abs(np.abs(found / exact[: len(found)]) - 1).max())


def plain(network):
    """The layers as a script would run them, up to the logit."""
    if not isinstance(network, nn.Sequential):
        return network
    return nn.Sequential(*(layer for layer in network if not isinstance(layer, nn.Sigmoid)))


def row(work, theirs, ours, remark=""):
    print(f"  {work:17} baseline {theirs:8.3f} s   ours {ours:8.3f} s   {theirs / ours:5.2f}×   {remark}", flush=True)


def main():
    add = (options := parser(__doc__)).add_argument
    add("cases", nargs="*", default=[*CASES, *SHIPPED], help=f"run folders, or of {', '.join(CASES)}")
    add("--model", nargs=3, metavar=("FILE", "START", "END"), help="a model file for MNIST, in place of the cases")
    add("--only", choices=["path", "spectra"])
    add("--path-samples", type=int, default=5000)
    add("--spectrum-samples", type=int, default=1000)
    add("--checks", type=int, default=8, help="α at which the path is compared with exact evaluation")
    add("--baseline-points", type=int, default=2, help="of its 100, which all cost the same, to time")
    add("--exact-spectra", action="store_true", help="also solve for 25 values to 1e-4, to measure the error")
    add("--command-line", action="store_true", help="also time the commands, start-up and figures included")
    add("--plain-layers", action="store_true", help="run the mixture's critic as an ordinary nn.Sequential")
    add("--baseline", default=str(Path(__file__).with_name("baseline.py")))
    options = options.parse_args()
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # the baseline gets our precision
    print(hardware(options.device))
    for case in [options.model[0]] if options.model else options.cases:
        if options.model:
            (_, start, end), data = options.model, ["--data", options.mnist] if options.mnist else []
            game = ls.game_from_file(case, data=options.mnist).replace(device=options.device)
            words = ["--model", case, "--start", start, "--end", end, *data]
        else:
            start = end = Path("runs/bench", case) if case in CASES else Path(case)
            dataset = CASES[case].get("dataset") if case in CASES else ls.Run(end).settings.dataset
            data = vars(options).get(dataset or "mnist")
            if case in CASES:
                ls.train(out=end, resume=True, data=data, device=options.device, **CASES[case])
            game, words = ls.Run(end).game(data=data, device=options.device), [str(end), *["--data", data] * bool(data)]
        if options.plain_layers:
            game = game.replace(discriminator=plain(game.discriminator))
        print(case, game, flush=True)
        bench = Bench(game, start, end, [*words, f"--device={options.device}"], options)
        for work in [options.only] if options.only else ["path", "spectra"]:
            getattr(bench, work)()


if __name__ == "__main__":
    main()
