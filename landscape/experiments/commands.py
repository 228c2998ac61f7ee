"""What each analysing command does: compute a result, and write it with its figures."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from landscape.analysis.diagnosis.diagnose import diagnose
from landscape.analysis.diagnosis.record import Diagnosis
from landscape.analysis.health.check import health, health_of_lost_weights
from landscape.analysis.health.record import Health
from landscape.analysis.history import History, history
from landscape.analysis.path.angle import path_angle
from landscape.analysis.path.bands import Bands, bands, end_steps
from landscape.analysis.path.record import PathAngle
from landscape.analysis.portrait import Portrait, portrait
from landscape.analysis.spectrum import POINTWISE_CAVEAT, Spectrum, spectrum
from landscape.errors import LandscapeError, NotFiniteWeights, require_choice
from landscape.experiments.report import report_page
from landscape.experiments.run import MANIFEST, Run
from landscape.experiments.subject import Subject
from landscape.figures.diagnosis import diagnosis_figure
from landscape.figures.health import health_figure, health_plots
from landscape.figures.path import path_figure
from landscape.figures.spectrum import plot_eigenvalues, plot_hessian
from landscape.figures.style import figure_bytes, figure_of
from landscape.files import OutputFolder, file_name
from landscape.gans.data.arrays import read_arrays
from landscape.loading.load import load
from landscape.records import Record
from landscape.wording import checkpoint_name

WHOLE_GAME = "game"
BAND_ENDS = 10  # the dense checkpoints that `train` leaves at the end of a run
# Spectra by "start", "end" or "end-kinks", and then by "game" or a player's name.
Spectra = dict[str, dict[str, Spectrum]]


def _reserve(subject: Subject, stem: str, *kinds: str) -> None:
    subject.output.require_free(*(f"{stem}.{kind}" for kind in ("npz", "png", *kinds)))


def _write(folder: OutputFolder, stem: str, result: Record, figure: Figure) -> None:
    folder.write(f"{stem}.npz", result.to_bytes())
    folder.write(f"{stem}.png", figure_bytes(figure))


def write_path(subject: Subject, **options: Any) -> PathAngle:
    """`options` are those of `path_angle`."""
    if subject.first is None:
        raise LandscapeError("Name a run folder, or --model FILE with --start and --end.")
    _reserve(subject, "path")
    result = path_angle(subject.game, subject.first, subject.last, store=subject.store, **options)
    _write(subject.output, "path", result, path_figure(result))
    return result


def write_bands(subjects: Sequence[Subject], ends: int | None) -> Bands:
    """Over one run's last checkpoints, or over several runs. It goes to the first one's folder."""
    _reserve(subjects[0], "bands")
    paths = []
    for subject in subjects:
        assert subject.folder is not None
        if ends is None:
            _, steps = end_steps(subject.folder, 1 if len(subjects) > 1 else BAND_ENDS)
        else:
            _, steps = end_steps(subject.folder, ends, from_share=0)
        for step in steps:
            end = load(subject.game, subject.folder, step=step)
            paths.append(path_angle(subject.game, subject.first, end, store=subject.store))
    result = bands(paths)
    _write(subjects[0].output, "bands", result, figure_of([result.plot], title=result.steps))
    return result


def write_spectra(
    subject: Subject,
    k: int | None = None,
    players: Sequence[str] | None = None,
    end_only: bool = False,
    kinks: bool = True,
    **options: Any,
) -> Spectra:
    """The pointwise spectra at both ends, and if the game has kinks, with them at the end."""
    game = subject.game
    if WHOLE_GAME in game.players:
        raise LandscapeError("Here 'game' stands for the whole Jacobian, so rename that player.")
    layers = options.pop("layers", None)
    layout = game.layout(layers=layers)
    for name in players or ():
        require_choice("player", name, [WHOLE_GAME, *game.players])
    names = players or (
        [WHOLE_GAME] if options.get("which") == "LI" else [WHOLE_GAME, *layout.players]
    )
    files = [_spectrum_file(when, name) for when in ("start", "end", "end-kinks") for name in names]
    subject.output.require_free("jacobian.png", "hessians.png", *files)
    spectra: Spectra = {}

    def solve(when: str, name: str) -> Spectrum:
        player = None if name == WHOLE_GAME else name
        own = [slot.label for slot in layout if player in (None, slot.player)] if layers else None
        count = k
        if k is not None and name != names[0]:
            count = min(k, game.layout(player, own).size)
        at = subject.first if when == "start" else subject.last
        result = spectrum(
            game,
            at,
            count,
            player,
            kinks=when == "end-kinks",
            layers=own,
            store=subject.store,
            **options,
        )
        subject.output.write(_spectrum_file(when, name), result.to_bytes())
        spectra.setdefault(when, {})[name] = result
        return result

    has_step_sizes = any(options.get(name) for name in ("step_sizes", "optimizer", "lr"))
    for name in names if subject.first and not (end_only or has_step_sizes) else ():
        solve("start", name)
    for name in names:
        pointwise = solve("end", name)
        if kinks and pointwise.has_kinks and options.get("solver") != "arpack":
            solve("end-kinks", name)
    _draw_spectra(subject.output, spectra, names)
    return spectra


def describe_spectra(spectra: Spectra) -> str:
    headings = {"start": "At the start", "end": "At the end", "end-kinks": "As training feels it"}
    blocks = []
    for when, by_name in spectra.items():
        summaries = [one.summary(caveat=False) for one in by_name.values()]
        blocks.append("\n".join([headings[when], *summaries]))
        if when == "end" and any(one.label == "pointwise" for one in by_name.values()):
            blocks.append(POINTWISE_CAVEAT)
    return "\n\n".join(blocks)


def _spectrum_file(when: str, name: str) -> str:
    return f"spectrum-{when}-{file_name(name)}.npz"


def _draw_spectra(folder: OutputFolder, spectra: Spectra, names: Sequence[str]) -> None:
    def labelled(name: str) -> dict[str, Spectrum]:
        found = {when: by_name[name] for when, by_name in spectra.items()}
        labels = [[when.removesuffix("-kinks"), one.label] for when, one in found.items()]
        return {
            ", ".join(filter(None, label)): one
            for label, one in zip(labels, found.values(), strict=True)
        }

    ends = [checkpoint_name(by_name[names[0]].settings) for by_name in spectra.values()]
    title = " and ".join(dict.fromkeys(ends))
    if WHOLE_GAME in names:
        figure = figure_of([partial(plot_eigenvalues, labelled(WHOLE_GAME))], title=title)
        folder.write("jacobian.png", figure_bytes(figure))
    hessians = [partial(plot_hessian, labelled(name)) for name in names if name != WHOLE_GAME]
    if hessians:
        folder.write("hessians.png", figure_bytes(figure_of(hessians, title=title)))


def write_history(subject: Subject, **options: Any) -> tuple[History, str]:
    """Returns the files' stem too, which spares the history that a `Monitor` keeps in its run."""
    assert subject.folder is not None
    is_monitored = (subject.folder / MANIFEST).exists() and Run(subject.folder).is_monitored
    stem = "history-of-snapshots" if is_monitored else "history"
    _reserve(subject, stem)
    result = history(subject.game, subject.folder, **options)
    _write(subject.output, stem, result, figure_of([result.plot]))
    return result, stem


def write_portrait(subject: Subject, displacements: bool = False, **options: Any) -> Portrait:
    if displacements and subject.first is None:
        raise LandscapeError("The plane of the displacements needs a run folder, or --start.")
    _reserve(subject, "portrait")
    start = subject.first if displacements else None
    result = portrait(subject.game, subject.last, start=start, **options)
    figure = figure_of([result.plot], panel=(4.6, 4.6), title=checkpoint_name(result.settings))
    _write(subject.output, "portrait", result, figure)
    return result


def _history_folder(subject: Subject) -> Path | None:
    """The folder whose checkpoints lead up to the end, unless the end comes from elsewhere."""
    is_in_folder = not subject.end or subject.end[0].isdecimal()
    return subject.folder if is_in_folder else None


def _read_held_out(file: Path | None) -> object:
    if file is None:
        return None
    samples, labels = read_arrays(file.expanduser())
    return samples if labels is None else (samples, labels)


def write_health(subject: Subject, held_out: Path | None = None, **options: Any) -> Health:
    """`options` are those of `health`."""
    _reserve(subject, "health", "html")
    folder = _history_folder(subject)
    data = _read_held_out(held_out)
    try:
        result = health(subject.game, subject.last, subject.first, data, folder=folder, **options)
    except NotFiniteWeights as error:
        result = health_of_lost_weights(subject.game, error, subject.first, folder)
    subject.output.write("health.npz", result.to_bytes())
    if health_plots(result):
        subject.output.write("health.png", figure_bytes(health_figure(result)))
    subject.output.write("health.html", report_page(result, f"Health of {subject.name}"))
    return result


def write_diagnosis(
    subject: Subject,
    on_health: Callable[[Health], None],
    held_out: Path | None = None,
    **options: Any,
) -> Diagnosis:
    """`options` are those of `diagnose`."""
    _reserve(subject, "diagnosis", "html")
    folder = _history_folder(subject)
    try:
        end = subject.last
    except NotFiniteWeights as error:
        on_health(health_of_lost_weights(subject.game, error, subject.first, folder))
        raise
    result = diagnose(
        subject.game,
        end,
        subject.first,
        held_out=_read_held_out(held_out),
        folder=folder,
        store=subject.store,
        on_health=on_health,
        **options,
    )
    _write(subject.output, "diagnosis", result, diagnosis_figure(result))
    subject.output.write("diagnosis.html", report_page(result, f"Diagnosis of {subject.name}"))
    return result
