"""Spectral normalisation with exact singular vectors, in place of stored power iterates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torch.nn.utils.spectral_norm import SpectralNorm

from landscape.torch_internals import (
    SpectralNormParametrization,
    forward_pre_hooks,
    spectral_norm_vectors,
)


@dataclass(frozen=True)
class SpectralLayer:
    """A weight that is divided by uᵀ·W·v, and where its number of power steps is kept.

    Attributes:
        originals: The stored weight, or what `transforms` makes it from.
        dim: The axis that becomes the matrix's rows.
        counter: An object, and the name of its attribute that counts power steps.
    """

    originals: Sequence[Tensor]
    dim: int
    u: Tensor
    v: Tensor
    counter: tuple[object, str] | None = None
    transforms: Sequence[nn.Module] = ()

    @torch.no_grad()
    def singular_vectors(self, value_of: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The top pair where each original has this value, from the smaller Gram matrix."""
        inputs = [value_of(original) for original in self.originals]
        for transform in self.transforms:
            inputs = [transform(*inputs)]
        weight = inputs[0].movedim(self.dim, 0).flatten(1)
        is_wide = weight.shape[0] <= weight.shape[1]
        matrix = (weight if is_wide else weight.T).double()
        short = torch.linalg.eigh(matrix @ matrix.T).eigenvectors[:, -1]
        long = nn.functional.normalize(short @ matrix, dim=0)
        u, v = (short, long) if is_wide else (long, short)
        return u.to(weight.dtype), v.to(weight.dtype)


def spectral_layers(root: nn.Module) -> Iterator[SpectralLayer]:
    """Layers under either of PyTorch's APIs, or under the wrapper that SAGAN code bases share."""
    for module in root.modules():
        yield from _hooked(module)
        if isinstance(module, ParametrizationList):
            yield from _parametrized(module)
        inner = getattr(module, "module", None)
        if hasattr(module, "power_iterations") and hasattr(inner, "weight_bar"):
            weight, u, v = (getattr(inner, f"weight_{suffix}") for suffix in ("bar", "u", "v"))
            yield SpectralLayer([weight], 0, u, v, (module, "power_iterations"))


def _hooked(module: nn.Module) -> Iterator[SpectralLayer]:
    for hook in forward_pre_hooks(module):
        if isinstance(hook, SpectralNorm):
            weight, u, v = (getattr(module, hook.name + end) for end in ("_orig", "_u", "_v"))
            yield SpectralLayer([weight], hook.dim, u, v, (hook, "n_power_iterations"))


def _parametrized(chain: ParametrizationList) -> Iterator[SpectralLayer]:
    originals = list(chain.parameters(recurse=False))
    steps = list(chain)
    for index, step in enumerate(steps):
        if not isinstance(step, SpectralNormParametrization):
            continue
        vectors = spectral_norm_vectors(step)
        if vectors is not None:
            counter = (step, "n_power_iterations")
            yield SpectralLayer(originals, step.dim, *vectors, counter, steps[:index])
