"""Putting the names of a folder's files in the order of training.

A number beside `epoch`, `step` or `iter` is a step, whatever else the name holds. Without such a
label, the step is the whole number that differs between names of one pattern. Where the names can
be read in two ways that give different orders, they are refused.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from landscape.loading.names import is_moment, words
from landscape.loading.order.labelled import labelled_positions, without_settings
from landscape.loading.order.notation import AmbiguousOrder, Position
from landscape.loading.order.unlabelled import UnlabelledNames


@dataclass(frozen=True)
class Order:
    """The step of each name that belongs to the series.

    Attributes:
        steps: A whole number for each name. Names of one checkpoint have the same.
        is_labelled: Whether a word in the names says that the numbers count steps or epochs.
        is_repeated: Whether some pattern of names recurs with different numbers.
    """

    steps: dict[str, int]
    is_labelled: bool
    is_repeated: bool


def order_of(names: Collection[str]) -> Order:
    """Find each name's step.

    Raises:
        AmbiguousOrder: If the names do not settle their order.
    """
    # In gan_100epochs_5.pt and gan_100epochs_6.pt, the 100 is a setting of the run.
    shortened = without_settings(names)
    order = _order_of_texts(shortened)
    if len(set(order.steps.values())) > 1:
        return order
    return _order_of_texts({name: name for name in names})


def _order_of_texts(texts: Mapping[str, str]) -> Order:
    """`texts` gives, for each name, the text to read its numbers from."""
    positions = labelled_positions(texts)
    unlabelled = UnlabelledNames({name: texts[name] for name in texts if name not in positions})
    is_labelled = bool(positions)
    if is_labelled:
        _refuse_a_second_series(positions, unlabelled)
    else:
        positions = {name: (step,) for name, step in unlabelled.series().items()}
    positions |= unlabelled.companions(positions)
    return Order(_whole_steps(positions), is_labelled, is_repeated=bool(unlabelled.repeated))


def _refuse_a_second_series(labelled: Mapping[str, Position], unlabelled: UnlabelledNames) -> None:
    """Nothing says where 5_G.pt and 10_G.pt stand among iter_500_G.pt and iter_1000_G.pt."""
    known = {position[-1] for position in labelled.values()}
    for name, number in unlabelled.repeated.items():
        is_a_copy = any(is_moment(word) for word in words(name))  # best_1.pt, best_2.pt
        if number.value not in known and not is_a_copy:
            raise AmbiguousOrder(f"{min(labelled)} and {name} belong to two different series")


def _whole_steps(positions: Mapping[str, Position]) -> dict[str, int]:
    """The finest count of each position, or its place in the order if that count will not do.

    It will not if it is a fraction of an epoch, or if it restarts with each epoch.
    """
    ordered = sorted(set(positions.values()))
    steps = [int(position[-1]) for position in ordered]
    if steps != sorted(set(steps)):
        steps = list(range(len(ordered)))
    step_at = dict(zip(ordered, steps, strict=True))
    return {name: step_at[position] for name, position in positions.items()}
