"""From what an observer saw to the contents of a recording."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from landscape.autodiff.tape.program import Constant, Program, Term
from landscape.autodiff.tape.tape import Target
from landscape.game.batches import convert
from landscape.game.game import Game, Roles
from landscape.game.players import Part, Player, Slot, named_tensors
from landscape.game.spectral_norm import spectral_layers
from landscape.loading.optimizers import live_optimizers
from landscape.recording import cycles
from landscape.recording.cast import Member, Names, find_members
from landscape.recording.contents import Contents, Iteration, SpectralEntry, StateEntry
from landscape.recording.describe import describe_loop, suspicions
from landscape.recording.game import RecordedGame
from landscape.recording.judging import describe, find_meeting
from landscape.recording.observer import Observer, Step
from landscape.runtime import CPU, private_randomness, recording_gradients

SAME_FACTOR = 1e-4  # a rescaling that varies less between steps is part of the loss, not clipping


class Assembly:
    """Some iterations that an observer saw, with their players.

    Attributes:
        live: A game on the loop's own modules, for their weights and their optimisers' state.
    """

    def __init__(
        self, observer: Observer, iterations: Sequence[cycles.Iteration], names: Names
    ) -> None:
        self.observer = observer
        self.iterations = iterations
        self.steps = [step for iteration in iterations for step in iteration]
        optimizers = list(dict.fromkeys(step.optimizer for step in self.steps))
        called = {call.module for call in observer.module_calls}
        self.members = find_members(optimizers, called, names)
        self.own_optimizers = list(dict.fromkeys(member.optimizer for member in self.members))
        self._outline = self._contents_without_iterations()
        self._copies = RecordedGame(self._outline, device=CPU)
        self.live: Game = copy.copy(self._copies)
        self.live.players = {m.name: Player(m.name, m.player) for m in self.members}
        self._slots = {id(tensor): slot for slot, tensor in self.live.tensors().items()}
        self._constants: dict[int, Constant] = {}
        self._rescalings = self._steady_rescalings()
        self._steps_per_iteration = {
            member.name: len(self.steps_of(member, self.steps)) / len(iterations)
            for member in self.members
        }

    def steps_of(self, member: Member, steps: Iterable[Step]) -> list[Step]:
        """Its optimiser's steps, less those in which only another player of that one moved."""
        own = [step for step in steps if step.optimizer is member.optimizer]
        return [step for step in own if not step.taken or member.parameters & step.taken.keys()]

    def contents(self, notes: Sequence[str]) -> Contents:
        found = [self._iteration(steps) for steps in self.iterations]
        batches = [iteration for iteration, _ in found]
        roles = next((roles for _, roles in found if roles is not None), None)
        cycle = cycles.find_cycle(self.iterations)
        optimizers = self._optimizer_settings()
        contents = replace(
            self._outline,
            spectral=self._spectral_entries(),
            iterations=batches,
            cycle=cycle.length if cycle and len(batches) % cycle.length == 0 else len(batches),
            batch_size=_batch_size(batches),
            roles=roles,
            optimizers=optimizers,
            notes=[*suspicions(self.observer, self.members, self.steps, self._rescalings), *notes],
        )
        rates = self._steps_per_iteration
        description = describe_loop(
            contents, self._copies, self.members, self.steps, rates, self.observer
        )
        return replace(contents, description=description)

    def _contents_without_iterations(self) -> Contents:
        leaves = self.observer.leaves.values()
        unfrozen = {leaf.weight for leaf in leaves if leaf.requires_grad}
        players = {}
        for member in self.members:
            trained = {p for p in member.parameters if p.requires_grad or p in unfrozen}
            players[member.name] = {
                name: _entries(part, trained) for name, part in member.parts.items()
            }
        return Contents(players, [], [], 1, 1, None, {}, "", [])

    def _spectral_entries(self) -> list[SpectralEntry]:
        modules = [p for m in self.members for p in m.parts.values() if isinstance(p, nn.Module)]
        entries = []
        for layer in (layer for module in modules for layer in spectral_layers(module)):
            if not layer.transforms:
                tensors = (layer.originals[0], layer.u, layer.v)
                weight, u, v = (self._slots[id(tensor)].label for tensor in tensors)
                entries.append(SpectralEntry(weight, layer.dim, u, v))
        return entries

    def _steady_rescalings(self) -> dict[tuple[object, Tensor], float | None]:
        """By optimiser and parameter: the factor that the loop applies, or None if it varies."""
        factors: dict[tuple[object, Tensor], list[float]] = defaultdict(list)
        for step in self.steps:
            for parameter, taken in step.taken.items():
                if taken.rescaling is not None:
                    factors[step.optimizer, parameter].append(taken.rescaling)
        return {
            key: float(np.mean(own).round(6))
            if np.ptp(own) <= SAME_FACTOR * np.abs(own).max()
            else None
            for key, own in factors.items()
        }

    def _program(self, steps: cycles.Iteration, extra: Iterable[int] = ()) -> Program:
        gradients: dict[Slot, list[Term]] = defaultdict(list)
        losses: dict[str, list[Term]] = defaultdict(list)
        for step in steps:
            groups = step.optimizer.param_groups
            maximised = {p for group in groups if group.get("maximize") for p in group["params"]}
            counted = set()
            for parameter, taken in step.taken.items():
                slot = self._slots[id(parameter)]
                steady = self._rescalings.get((step.optimizer, parameter))
                rescaling = float(np.sign(taken.rescaling or 1)) if steady is None else steady
                sign = -1 if parameter in maximised else 1
                scale = sign * taken.loss_scale / self._steps_per_iteration[slot.player]
                for delivery in taken.deliveries:
                    gradients[slot].append(Term(delivery.number, scale * rescaling))
                    if (slot.player, delivery.backward) not in counted:
                        counted.add((slot.player, delivery.backward))
                        terms = delivery.backward.losses
                        losses[slot.player] += [Term(n, f * scale * rescaling) for n, f in terms]
        sums = (*gradients.values(), *losses.values())
        wanted = [*(term.number for terms in sums for term in terms), *extra]
        tape = self.observer.tape.needed_for(wanted, applied=self.observer.verifier.applied)
        weights, constants = {}, {}
        for number in (*tape.inputs, *wanted):
            leaf = self.observer.leaves.get(number)
            if leaf is not None and id(leaf.weight) in self._slots:
                weights[number] = self._slots[id(leaf.weight)]
            elif leaf is not None:
                constant = Constant(leaf.value.cpu(), leaf.requires_grad)
                constants[number] = self._constants.setdefault(number, constant)
        return Program(tape, weights, constants, dict(gradients), dict(losses))

    def _iteration(self, steps: cycles.Iteration) -> tuple[Iteration, Roles | None]:
        program = self._program(steps)
        owners: dict[nn.Module, str] = {}
        for member in self.members:
            for part in member.parts.values():
                if isinstance(part, nn.Module):
                    owners |= dict.fromkeys(_networks(part), member.name)
        meeting = find_meeting(program, self.observer.module_calls, owners)
        if meeting is None:
            return Iteration(program, None), None
        program = self._program(steps, meeting.numbers)
        device = next(iter(self.members[0].parameters)).device
        target = Target(device, self._copies.dtype)
        state = {slot: convert(tensor, *target) for slot, tensor in self._copies.tensors().items()}
        for slot in self._copies.select():
            state[slot].requires_grad_()
        with private_randomness(0, device), recording_gradients(device):
            judging = describe(meeting, program, state, target)
        return Iteration(program, judging), meeting.roles if judging else None

    def _optimizer_settings(self) -> dict[str, dict[str, Any]]:
        settings = live_optimizers(self.live, self.own_optimizers)
        last = self.iterations[-1]
        times = {backward.time for step in last for backward in step.backwards}
        for member in self.members:
            own = settings[member.name]
            turn = min(map(last.index, self.steps_of(member, last)), default=0)
            counted = [int(one["step"]) for one in own.get("state", {}).values() if "step" in one]
            schedule = {
                "updates": max(counted, default=len(self.iterations)),
                "turn": turn,
                "steps": max(1, round(self._steps_per_iteration[member.name])),
                "simultaneous": len(times) == 1,
            }
            if "options" in own:
                options = schedule | own["options"]
                settings[member.name] = own | {
                    "options": options,
                    "state": {},
                    "sign_is_in_field": True,
                }
        return settings


def _networks(part: nn.Module) -> list[nn.Module]:
    """The part, and the networks in it if it only wraps or lists them."""
    is_wrapper = isinstance(
        part, nn.ModuleList | nn.ModuleDict | nn.DataParallel | nn.parallel.DistributedDataParallel
    )
    inner = (
        [network for child in part.children() for network in _networks(child)] if is_wrapper else []
    )
    return [part, *inner]


def _entries(part: Part, trained: set[Tensor]) -> list[StateEntry]:
    entries: dict[int, StateEntry] = {}
    for name, tensor in named_tensors(part).items():
        is_parameter = isinstance(tensor, nn.Parameter) or tensor is part
        value = tensor.detach().to(CPU, copy=True, memory_format=torch.contiguous_format)
        entry = StateEntry([], value, is_parameter, tensor in trained)
        entries.setdefault(id(tensor), entry).names.append(name)
    return list(entries.values())


def _batch_size(iterations: Sequence[Iteration]) -> int:
    """That of the real samples, or else the commonest length among the data."""
    sizes = [len(one.judging.real) for one in iterations if one.judging is not None]
    if not sizes:
        constants = (
            constant.value for one in iterations for constant in one.program.constants.values()
        )
        sizes = [len(value) for value in constants if value.ndim > 0]
    return Counter(sizes or [1]).most_common(1)[0][0]
