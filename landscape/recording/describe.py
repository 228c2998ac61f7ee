"""What a recording found in a loop, in words."""

from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor

from landscape.game.game import Game
from landscape.recording.cast import Member
from landscape.recording.contents import Contents
from landscape.recording.observer import Observer, Step

_SHOWN_OPTIONS = ("lr", "betas", "momentum", "alpha", "weight_decay", "amsgrad", "nesterov")


def describe_loop(
    contents: Contents,
    game: Game,
    members: Sequence[Member],
    steps: Sequence[Step],
    steps_per_iteration: Mapping[str, float],
    observer: Observer,
) -> str:
    cycle = f", in cycles of {contents.cycle}" if contents.cycle > 1 else ""
    worst = observer.verifier.worst
    check = f"to {worst:.0e}" if worst else "bit for bit"
    lines = [
        f"Recorded {len(contents.iterations)} iterations of {contents.batch_size} samples{cycle}. "
        f"Replayed gradients equal the real ones {check}."
    ]
    settings = {m.name: contents.optimizers[m.name].get("options", {}) for m in members}
    for member in sorted(members, key=lambda member: settings[member.name].get("turn", 0)):
        role = ""
        if contents.roles is not None and member.name in contents.roles:
            role = f" (the {contents.roles._fields[contents.roles.index(member.name)]})"
        options = settings[member.name]
        shown = [
            f"{name} {options.get(name)}"
            for name in _SHOWN_OPTIONS
            if options.get(name) or name == "lr"
        ]
        count = steps_per_iteration[member.name]
        places = dict.fromkeys(
            delivery.backward.place
            for step in steps
            for parameter, taken in step.taken.items()
            if parameter in member.parameters
            for delivery in taken.deliveries
        )
        lines += [
            f"  {member.name}{role}: {game.layout(member.name).size:,} parameters; "
            f"{type(member.optimizer).__name__} with {', '.join(shown)}",
            f"    {count:.3g} {'step' if count == 1 else 'steps'} in each iteration, on the losses "
            f"at {', '.join(places) or 'no line'}",
        ]
    together = all(options.get("simultaneous") for options in settings.values())
    if len(members) > 1:
        lines.append(
            "  They step " + ("on gradients from one point." if together else "in that order.")
        )
    return "\n".join(lines)


def suspicions(
    observer: Observer,
    members: Sequence[Member],
    steps: Sequence[Step],
    rescalings: Mapping[tuple[object, Tensor], float | None],
) -> Iterator[str]:
    for member in members:
        yield from _about_player(member, steps, rescalings)
    if observer.waiting_for():
        yield "Some parameters that the loop uses have an optimiser that never stepped."
    if observer.ledger.has_hooks:
        yield "Some parameters have gradient hooks, which the field leaves out."
    if observer.weights_changed_outside_steps:
        yield (
            "The loop changes weights between steps, as weight clipping does. "
            "The field leaves that out."
        )
    if any(call.autocast for call in observer.tape.calls):
        yield "The loop uses autocast. It is replayed in full precision."
    rates: dict[object, set[tuple[float, ...]]] = {}
    for step in steps:
        rates.setdefault(step.optimizer, set()).add(step.rates)
    if any(len(seen) > 1 for seen in rates.values()):
        yield "The rates follow a schedule. The recording keeps the last ones."
    for cls in observer.verifier.applied:
        yield (
            f"The custom autograd Function {cls.__name__} is called as it is, so a saved recording "
            "needs it too, and any kinks inside it are not counted."
        )


def _about_player(
    member: Member, steps: Sequence[Step], rescalings: Mapping[tuple[object, Tensor], float | None]
) -> Iterator[str]:
    taken = [
        (step, parameter, found)
        for step in steps
        for parameter, found in step.taken.items()
        if parameter in member.parameters
    ]
    if not taken:
        yield f"{member.name} gets no gradient: no backward() reaches it before its step."
        return
    missed = {p for p in member.parameters if p.requires_grad} - {p for _, p, _ in taken}
    if missed:
        share = f"{len(missed)} of the {len(member.parameters)}"
        yield f"{share} tensors of {member.name} get no gradient."
    deliveries = [(step, delivery) for step, _, found in taken for delivery in found.deliveries]
    if any(delivery.users.count(step.optimizer) > 1 for step, delivery in deliveries):
        yield (
            f"The gradients of {member.name} are never cleared, so each step also takes the "
            "earlier ones, and so does the field. A zero_grad() may be missing."
        )
    if any(step.optimizer is not member.optimizer for step, _, _ in taken):
        yield f"A second optimiser also moves {member.name}. Its gradients are added to the field."
    varies = any(rescalings.get((step.optimizer, p), 1) is None for step, p, _ in taken)
    if varies or any(found.was_edited for _, _, found in taken):
        yield (
            f"The gradients of {member.name} are clipped or edited before its step. "
            "The field leaves that out."
        )
    if any(found.loss_scale != 1 for _, _, found in taken):
        yield f"The loss of {member.name} is scaled for half precision. The field undoes that."
