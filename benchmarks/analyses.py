"""Paths and spectra beside the baseline's, from Python and as commands, with their accuracy."""

import runpy
import subprocess
import sys
import tempfile

import numpy as np
from common import HERE, add_cases, begin, header, open_case, parser, row, seconds, timed

import landscape as ls

CASES = ["mog-nsgan", "mlp", "cifar10-nsgan", "cifar10-wgan-gp", "mnist-nsgan", "mnist-wgan-gp"]
BASELINE_POINTS = 100
BASELINE_IMPORTS = "import numpy, torch, scipy.sparse.linalg, matplotlib.pyplot"
TOP = 20


def time_program(*words):
    return timed(subprocess.run, [sys.executable, *words], check=True, capture_output=True)[0]


def as_commands(case, baseline_seconds, *words):
    """The ratio with start-up on both sides. The baseline is spared reading and drawing."""
    with tempfile.TemporaryDirectory() as out:
        ours = time_program("-m", "landscape", *words, *case.words, "--out", out)
    theirs = baseline_seconds + time_program("-c", BASELINE_IMPORTS)
    return f"{theirs / ours:.1f}×"


def plain_batches(game):
    return [(batch.real, batch.latent) for batch in game.batches]


def places_to_check(path, count):
    """Midway between our points: half where the curve is steepest, and half spread evenly."""
    middles = (path.alpha[1:] + path.alpha[:-1]) / 2
    steepest = np.argsort(-np.abs(np.diff(path.cosine)))[: count // 2]
    rest = np.delete(middles, steepest)
    spread = np.linspace(0, len(rest) - 1, count - len(steepest) + 2).astype(int)[1:-1]
    return np.unique([*middles[steepest], *rest[spread]])


def path_row(case, baseline, options):
    game = case.on(options.path_samples)
    ours, path = timed(ls.path_angle, game, case.start, case.end, progress=False)

    networks = case.plain_networks(case.end)
    states = [
        {name: network.state_dict() for name, network in case.plain_networks(at).items()}
        for at in (case.start, case.end)
    ]
    arguments = networks, *states, plain_batches(game), game.objective.loss
    count = 10 if len(game.batches) == 1 else 1  # its points all cost the same
    theirs = BASELINE_POINTS / count * timed(baseline["path"], *arguments, [0.5] * count)[0]

    alphas = places_to_check(path, options.checks)
    exact = ls.path_angle(game, case.start, case.end, alphas, progress=False)
    cosine_error = np.abs(np.interp(alphas, path.alpha, path.cosine) - exact.cosine).max()
    norm_error = np.abs(np.interp(alphas, path.alpha, path.norm) / exact.norm - 1).max()
    row(
        case.name,
        seconds(theirs),
        seconds(ours),
        f"{theirs / ours:.1f}×",
        as_commands(case, theirs, "path", f"--samples={game.samples}"),
        f"{len(path.alpha)} of {path.samples.mean():,.0f} samples",
        f"{cosine_error / np.ptp(path.cosine):.1%}, {norm_error:.1%}",
        "yes" if path.resolved else "no",
    )


def eigenvalue_error(found, exact):
    """Relative, and by rank as well as by position, so that a skipped eigenvalue counts."""
    found, exact = (values[np.argsort(-np.abs(values))][:TOP] for values in (found, exact))
    either_of_a_pair = np.append(exact, exact.conj())
    by_position = (np.abs(found[:, None] - either_of_a_pair) / np.abs(either_of_a_pair)).min(1)
    return max(by_position.max(), np.abs(np.abs(found / exact) - 1).max())


def spectra_row(case, baseline, options):
    game = case.on(options.spectrum_samples)

    def three(**settings):
        players = (None, *game.players)
        return [ls.spectrum(game, case.end, TOP, p, progress=False, **settings) for p in players]

    ours, found = timed(three)
    arguments = case.plain_networks(case.end), plain_batches(game), game.objective.loss
    theirs, _ = timed(baseline["spectra"], *arguments)
    error = []
    if options.exact_spectra:
        pairs = zip(found, three(solver="arpack", tol=1e-4), strict=True)
        error = [f"{max(eigenvalue_error(a.eigenvalues, b.eigenvalues) for a, b in pairs):.0e}"]
    words = "spectrum", "--end-only", "--no-kinks", f"--samples={game.samples}"
    row(
        case.name,
        f"{game.samples:,}",
        seconds(theirs),
        seconds(ours),
        f"{theirs / ours:.1f}×",
        as_commands(case, theirs, *words),
        sum(one.products for one in found),
        "yes" if all(one.converged for one in found) else "no",
        *error,
    )


def main():
    arguments = parser(__doc__)
    add_cases(arguments, CASES)
    arguments.add_argument("--only", choices=["path", "spectra"])
    arguments.add_argument("--path-samples", type=int, default=5000)
    arguments.add_argument("--spectrum-samples", type=int, default=64)
    arguments.add_argument("--checks", type=int, default=4, help="exact points to compare with")
    arguments.add_argument("--exact-spectra", action="store_true", help="compare with ARPACK")
    arguments.add_argument("--baseline", default=str(HERE / "baseline.py"))
    options = arguments.parse_args()
    begin(options)
    baseline = runpy.run_path(options.baseline)
    cases = [open_case(name, options) for name in options.cases]
    timings = "Baseline", "Ours", "Ratio", "As commands"
    if options.only != "spectra":
        header("Path", *timings, "Points", "Error in cosine, norm", "Resolved")
        for case in cases:
            path_row(case, baseline, options)
    if options.only != "path":
        error = ["Error"] if options.exact_spectra else []
        header("Spectra", "Samples", *timings, "Products", "Converged", *error)
        for case in cases:
            spectra_row(case, baseline, options)


if __name__ == "__main__":
    main()
