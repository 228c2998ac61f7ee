"""`landscape path` and `landscape spectrum`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from landscape.cli import options as o
from landscape.errors import LandscapeError
from landscape.files import file_name

if TYPE_CHECKING:
    from landscape.cli.subject import Subject
    from landscape.results.path import PathAngle
    from landscape.results.spectrum import Spectrum

Spectra = dict[str, dict[str, "Spectrum"]]  # by "start" or "end", then by "game" or player


@o.shardable
def path(
    folder: o.Folder = None,
    model: o.Model = None,
    start: o.Start = None,
    end: o.End = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    layers: o.Layers = None,
    averaged: o.Averaged = False,
    average: o.Average = None,
    tolerance: Annotated[float, Option(help="The error allowed, as a share of the cosine's range.")] = 0.03,
    points: Annotated[int | None, Option(min=2, help="Evaluate this many evenly spaced α exactly instead.")] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The field's norm and angle along the line between two checkpoints."""
    given = dict(locals())
    from landscape.cli.subject import open_subject

    subject = open_subject(given, default_samples=5000, needs_start=True)
    alphas = sorted({0.0, 1.0, *(round(1.2 * i / (points - 1) - 0.1, 12) for i in range(points))}) if points else None
    result = write_path(subject, alphas=alphas, layers=layers, tolerance=tolerance)
    o.show(result.summary(), result, as_json)
    o.note(f"Wrote path.npz and path.png in {subject.out}")


@o.shardable
def spectrum(
    folder: o.Folder = None,
    model: o.Model = None,
    start: o.Start = None,
    end: o.End = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    layers: o.Layers = None,
    averaged: o.Averaged = False,
    average: o.Average = None,
    k: Annotated[int | None, Option("-k", "--k", help="How many eigenvalues. [default: 20]")] = None,
    which: Annotated[str, Option(help="LM: modulus, LI: imaginary part, LR or SR: real part.")] = "LM",
    player: Annotated[list[str] | None, Option(help="Only this player's Hessian, or 'game'. Repeatable.")] = None,
    end_only: Annotated[bool, Option("--end-only", help="Skip the spectra at the start.")] = False,
    tol: Annotated[float | None, Option(help="The residual that counts as converged. [default: 0.005]")] = None,
    max_products: Annotated[int | None, Option(help="Give up after this many products.")] = None,
    solver: Annotated[str, Option(help="krylov, or arpack as a cross-check.")] = "krylov",
    cache: Annotated[float | None, Option(help="GiB of forward passes kept between products.")] = None,
    check: Annotated[bool, Option(help="Test the derivatives against a finite difference first.")] = True,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Top eigenvalues of the game's Jacobian and of each player's Hessian, at the start and the end."""
    given = dict(locals())
    from landscape.cli.subject import open_subject

    subject = open_subject(given, default_samples=1000, needs_start=False)
    subject.start = None if end_only else subject.start
    settings = {name: given[name] for name in ("layers", "which", "tol", "max_products", "solver", "cache", "check")}
    spectra = write_spectra(subject, k, player, **settings)
    o.show(describe_spectra(spectra), spectra, as_json)
    o.note(f"Wrote the spectra and their figures in {subject.out}")


def write_path(subject: "Subject", **settings: Any) -> "PathAngle":
    from landscape.analysis.path import path_angle
    from landscape.figures.path import path_figure
    from landscape.figures.style import save_figure

    result = path_angle(subject.game, subject.start, subject.end, store=subject.store, **settings)
    if o.is_first_process():
        result.save(subject.out / "path.npz")
        save_figure(path_figure(result), subject.out / "path.png")
    return result


def write_spectra(subject: "Subject", k: int | None = None, only: list[str] | None = None, **settings: Any) -> Spectra:
    from landscape.analysis.spectrum import spectrum
    from landscape.errors import require_choice
    from landscape.figures.spectrum import hessians_figure, jacobian_figure
    from landscape.figures.style import save_figure

    game = subject.game
    if "game" in game.players:
        raise LandscapeError("On the command line 'game' stands for the whole Jacobian; give that player another name.")
    slots = game.select(layers=settings.get("layers"))
    sizes = {"game": game.size(slots)} | {
        name: game.size(s for s in slots if s.player == name) for name in game.players
    }
    for name in only or ():
        require_choice("player", name, sizes)
    names = only or (["game"] if settings.get("which") == "LI" else [name for name in sizes if sizes[name]])
    spectra: Spectra = {}
    for when, at in {"start": subject.start, "end": subject.end}.items():
        for name in names if at else ():
            count = k if k is None or name == names[0] else min(k, sizes[name])
            own = [slot.label for slot in slots if name in ("game", slot.player)] if settings.get("layers") else None
            own_settings: dict[str, Any] = settings | {"layers": own, "store": subject.store}
            result = spectrum(game, at, count, None if name == "game" else name, **own_settings)
            spectra.setdefault(when, {})[name] = result
            if o.is_first_process():
                result.save(subject.out / f"spectrum-{when}-{file_name(name)}.npz")
    if not o.is_first_process():
        return spectra
    by_name = {name: {when: found[name] for when, found in spectra.items()} for name in names}
    if "game" in by_name:
        save_figure(jacobian_figure(by_name.pop("game")), subject.out / "jacobian.png")
    if by_name:
        save_figure(hessians_figure(by_name), subject.out / "hessians.png")
    return spectra


def describe_spectra(spectra: Spectra) -> str:
    blocks = ([f"At the {when}", *(result.summary() for result in found.values())] for when, found in spectra.items())
    return "\n\n".join("\n".join(block) for block in blocks)
