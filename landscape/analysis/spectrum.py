"""The leading eigenvalues of the game's Jacobian, or of one player's Hessian."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import TYPE_CHECKING

import numpy as np

from landscape.analysis.cache import Cache
from landscape.analysis.linearisation import DEFAULT_TOL, Linearisation
from landscape.analysis.modes import HELD_OUT_TOL, Modes, modes_of, retest
from landscape.analysis.response import Part, Response
from landscape.analysis.stability import limit_of_real_values
from landscape.analysis.update_rule import Rate, update_rule
from landscape.autodiff.probe import has_kinks
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError, require_choice, require_count
from landscape.files import PathLike
from landscape.game.game import Game, Layers
from landscape.linalg import arpack, krylov
from landscape.linalg.eigenpairs import ROUNDINGS, SCORES, Request
from landscape.linalg.operators import Transposed
from landscape.loading.load import Loadable, load
from landscape.progress import progress_bar
from landscape.records import Record, Settings
from landscape.wording import checkpoint_name, format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_K = 20  # as in the paper
ORDERS = {
    "LM": "largest modulus",
    "LI": "largest imaginary part",
    "LR": "largest real part",
    "SR": "least real part",
}
POINTWISE_CAVEAT = (
    "Pointwise values leave out the curvature of rectifiers and other kinks, so they do not show "
    "how training behaves."
)
# The part and the sign of an eigenvalue that shows each behaviour.
BEHAVIOURS: dict[str, tuple[Part, int]] = {
    "attraction": ("real", 1),
    "rotation": ("imag", 1),
    "repulsion": ("real", -1),
}


class Spectrum(Record):
    """Some eigenvalues of the game's Jacobian or of a player's Hessian, best first.

    Attributes:
        eigenvalues: Complex for the game, and real for a player whose block is symmetric.
        residuals: ‖Jᵀx − λx‖/|λ| for each value and its unit vector x, on the searched sample.
        converged: Whether all `k` values are within the tolerance, and none was missed.
        products: How many products with the Jacobian the solver took.
        player: Whose Hessian it is, or None for the game.
        which: The order.
        size: The number of parameters, and so of all eigenvalues.
        settings: The sample, the checkpoint and the solver's options.
        errors: How far the solver may be from each value.
        has_kinks: Whether the game has kinks. It is None in a result of format version 1.
        kinks: Whether they are counted.
        standard_errors: With kinks counted, each value's standard error on the test draw.
        responses: With kinks counted, the measured response of the modes that show `attraction`,
            `rotation` and `repulsion` most strongly.
        limit: With step sizes, the largest real eigenvalue that the update rule can take.
    """

    kind = "spectrum"

    eigenvalues: np.ndarray
    residuals: np.ndarray
    converged: bool
    products: int
    player: str | None
    which: str
    size: int
    settings: Settings
    errors: np.ndarray | None = None
    has_kinks: bool | None = None
    kinks: bool = False
    standard_errors: np.ndarray | None = None
    responses: Mapping[str, Response] = field(default_factory=dict)
    limit: float | None = None

    @property
    def margins(self) -> np.ndarray:
        """How far from zero a part of each eigenvalue must be for its sign to mean something."""
        if self.errors is not None:
            return 2 * self.errors
        sizes = np.abs(self.eigenvalues)
        rounding = ROUNDINGS * np.finfo(self.settings["dtype"]).eps * sizes.max(initial=0)
        return 2 * self.residuals * sizes + rounding

    @property
    def label(self) -> str:
        """Which of the two Jacobians this is, in words. It is empty if they are the same."""
        if self.kinks:
            return "kinks counted"
        return "" if self.has_kinks is False else "pointwise"

    def summary(self, caveat: bool = True) -> str:
        """The values in words. Without `caveat`, what pointwise ones leave out goes unsaid."""
        values = self.eigenvalues
        subject = "The game's Jacobian" if self.player is None else f"The Hessian of {self.player}"
        if self.limit is not None:
            subject += f" times the step sizes of {self.settings['optimizer']}"
        label = f", {self.label}" if self.label else ""
        state = "converged" if self.converged else "NOT CONVERGED, so raise max_products"
        lines = [
            f"{subject} at {checkpoint_name(self.settings)}{label}: {len(values)} of {self.size:,} "
            f"eigenvalues, by {ORDERS[self.which]} ({state}; {self.products} products)",
            ", ".join(format_eigenvalue(value) for value in values[values.imag >= 0][:6]),
        ]
        if self.label != "pointwise":
            lines += self._conclusions()
        elif caveat:
            lines.append(f"{POINTWISE_CAVEAT} kinks=True counts it.")
        return "\n  ".join(lines)

    def _conclusions(self) -> list[str]:
        values, margins = self.eigenvalues, self.margins
        none = "None of these" if len(values) < self.size else "None"
        lines = []
        turning = values[values.imag > margins]
        if self.player is None and len(turning):
            fastest = format_eigenvalue(turning[turning.imag.argmax()])
            finding = f"Complex pairs ({len(turning)}, up to {fastest})"
            lines.append(self._claim("rotation", finding, "training rotates around this point"))
        elif self.player is None:
            hint = " which='LI' looks for rotation." if len(values) < self.size else ""
            lines.append(f"{none} is complex.{hint}")
        negative = values[values.real < -margins].real
        if len(negative):
            finding = f"Negative real parts ({len(negative)}, down to {negative.min():.3g})"
            meaning = "those directions repel"
            if self.player is not None:
                meaning = f"{self.player} is not at a minimum of its loss"
            lines.append(self._claim("repulsion", finding, meaning))
        else:
            lines.append(f"{none} has a negative real part.")
        if self.limit is not None and values.real.max() > 0:
            share = values.real.max() / self.limit
            finding = f"The largest real part is {values.real.max():.3g}"
            meaning = f"that is {share:.2g} times the stability limit of {self.limit:.3g}"
            lines.append(self._claim("attraction", finding, meaning))
        return lines

    def _claim(self, behaviour: str, finding: str, meaning: str) -> str:
        response = self.responses.get(behaviour)
        if response is None:
            return f"{finding}: {meaning}."
        if response.bears_out(*BEHAVIOURS[behaviour]):
            return f"{finding}: {meaning} ({response})."
        return f"{finding}, which the field's measured response does not bear out ({response})."

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw on `ax`, or on new axes: the complex plane for the game, and bars for a player."""
        from landscape.figures.spectrum import plot_eigenvalues, plot_hessian

        draw = plot_eigenvalues if self.player is None else plot_hessian
        return draw({self.label: self}, ax)


def spectrum(
    game: Game,
    at: Loadable = None,
    k: int | None = None,
    player: str | None = None,
    which: str = "LM",
    *,
    kinks: bool | None = None,
    step_sizes: bool = False,
    optimizer: str | None = None,
    lr: Rate | None = None,
    layers: Layers = None,
    tol: float | None = None,
    max_products: int | None = None,
    solver: str = "krylov",
    cache: float | None = None,
    check: bool = True,
    store: PathLike | None = None,
    progress: bool = True,
) -> Spectrum:
    """Find the top eigenvalues of the game's Jacobian.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        k: How many, by default 20 or all of a smaller game's. There is one more if that completes
            a conjugate pair.
        player: Take this player's Hessian, the diagonal block of J, instead.
        which: By largest modulus (`"LM"`), largest imaginary part (`"LI"`), or largest or smallest
            real part (`"LR"`, `"SR"`).
        kinks: Count the curvature of rectifiers and other kinks, which training feels. Directions
            are then found on the sample, and valued on another draw. By default they are counted
            only with step sizes, and the spectrum is otherwise the paper's pointwise one.
        step_sizes: Multiply J by the step sizes of the checkpoint's optimiser, to get the spectrum
            that it feels, with its stability limit.
        optimizer: As for `stability`. It implies `step_sizes`.
        lr: As for `stability`. It implies `step_sizes`.
        layers: Keep only the parameters that match these patterns (see `Game.select`).
        tol: The relative error that counts as converged. By default it is 0.005, or 0.03 where the
            values come from another draw.
        max_products: Give up after this many products, by default 30·k and at least 600.
        solver: `"krylov"`, or `"arpack"` as a cross-check of the pointwise spectrum.
        cache: As for `jacobian`.
        check: As for `jacobian`.
        store: A folder that keeps the result, for later calls with the same game and settings.
        progress: Show a progress bar.

    Returns:
        The eigenvalues, with the evidence for them.

    Examples:
        >>> ls.spectrum(ls.named_game("bilinear")).eigenvalues.imag.tolist()
        [1.0, -1.0]
    """
    layout = game.layout(player, layers)
    k = min(DEFAULT_K, layout.size) if k is None else k
    _require_valid(k, layout.size, player, which, tol, max_products, solver)
    checkpoint = load(game, at)
    point = point_of(game, checkpoint.weights)
    rule = update_rule(game, checkpoint, optimizer, lr) if step_sizes or optimizer or lr else None
    scaling = rule.step_scaling(layout) if rule else None
    kinks = rule is not None if kinks is None else kinks
    linearisation = Linearisation(
        game, point, layout, kinks=kinks, scaling=scaling, cache=cache, check=check
    )
    if linearisation.kinks and solver == "arpack":
        raise LandscapeError("solver='arpack' gives no eigenvectors, which counting kinks needs.")
    if tol is None and linearisation.holds_out:
        tol = HELD_OUT_TOL
    request = linearisation.request(k, tol, max_products, which=which, vectors=linearisation.kinks)

    job = [list(layout), player, request, solver, check, rule]
    kept = Cache(store, game, [point], {"spectrum": job, "kinks": linearisation.kinks})
    result = kept.get(Spectrum)
    if result is None:
        result = _solve(linearisation, request, player, solver, tol or DEFAULT_TOL, progress)
        settings = {**result.settings, "k": int(k), "layers": layers, "solver": solver}
        if rule is not None:
            settings |= {"optimizer": rule.name, "lr": rule.lr, "estimated": rule.is_estimated}
        limit = limit_of_real_values(rule, layout) if rule else None
        result = replace(result, settings=settings, limit=limit)
        kept.put(result)
    names = {"at": checkpoint.source, "step": checkpoint.step}
    return replace(result, settings={**result.settings, **names})


def _require_valid(
    k: int,
    size: int,
    player: str | None,
    which: str,
    tol: float | None,
    max_products: int | None,
    solver: str,
) -> None:
    require_choice("which", which, SCORES)
    require_choice("solver", solver, ("krylov", "arpack"))
    if which == "LI" and player is not None:
        raise LandscapeError(
            "A player's Hessian has real eigenvalues, so which='LI' applies to the whole game only."
        )
    if tol is not None and not 0 < tol < 1:
        raise LandscapeError(f"`tol` must lie between 0 and 1; it is {tol}.")
    require_count("k", k)
    if k > size:
        raise LandscapeError(
            f"k={k} is too large: there are only {size} parameters, and as many eigenvalues."
        )
    if max_products is not None:
        require_count("`max_products`", max_products)
    if solver == "arpack":
        arpack.require_room(size, k)
    else:
        krylov.require_room(size, k)


def _solve(
    linearisation: Linearisation,
    request: Request,
    player: str | None,
    solver: str,
    promised_tol: float,
    progress: bool,
) -> Spectrum:
    operator = Transposed(linearisation.operator)  # its product is a single backward pass
    memory = krylov.basis_rows(operator, request) * operator.size * operator.dtype.itemsize
    memory += int(linearisation.jacobian.cache_bytes)
    with (
        progress_bar(f"{player or 'game'} spectrum", progress, memory) as report,
        linearisation.jacobian.evaluator.opened(),
    ):
        method = arpack.solve if solver == "arpack" else krylov.solve
        pairs = method(operator, replace(request, report=report, enough=promised_tol))
    is_real = player is not None and not pairs.values.imag.any()
    result = Spectrum(
        eigenvalues=pairs.values.real if is_real else pairs.values.astype(complex),
        residuals=pairs.residuals,
        converged=pairs.converged,
        products=pairs.products,
        player=player,
        which=request.which,
        size=operator.size,
        settings=linearisation.settings() | {"tol": promised_tol},
        errors=pairs.errors,
        has_kinks=has_kinks(linearisation.game, linearisation.point),
        kinks=linearisation.kinks,
    )
    if not linearisation.kinks:
        return result
    linearisation.jacobian.release()
    return _refereed(result, Modes(linearisation, progress, found=modes_of(linearisation, pairs)))


def _refereed(result: Spectrum, modes: Modes) -> Spectrum:
    """With its values from the test draw, and the measured response of its strongest modes."""
    retest(modes.linearisation, modes.found)
    responses = {}
    for behaviour, (part, sign) in BEHAVIOURS.items():
        strongest = modes.strongest(part, sign)
        if strongest is not None:
            responses[behaviour] = strongest.response
    values = modes.values
    order = Request(len(values), result.which).best(values)
    errors = [abs(m.retested.error) if m.retested else np.nan for m in modes for _ in m.rows]
    is_real = result.player is not None and not values.imag.any()
    return replace(
        result,
        eigenvalues=(values.real if is_real else values)[order],
        residuals=result.residuals[order],
        errors=modes.margins[order] / 2,
        standard_errors=np.array(errors)[order],
        responses=responses,
    )
