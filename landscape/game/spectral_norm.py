"""Spectral normalisation with exact singular vectors, in place of stored power iterates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import _SpectralNorm
from torch.nn.utils.parametrize import ParametrizationList
from torch.nn.utils.spectral_norm import SpectralNorm


@dataclass(frozen=True)
class SpectralLayer:
    """A normalised weight as a matrix, its stored vectors, and the attribute that counts power steps."""

    matrix: Callable[[], Tensor]
    u: Tensor
    v: Tensor
    switch: Any
    iterations: str

    @torch.no_grad()
    def singular_vectors(self) -> tuple[Tensor, Tensor]:
        """The top pair, from the smaller Gram matrix in double precision."""
        weight = self.matrix()
        wide = weight.shape[0] <= weight.shape[1]
        matrix = (weight if wide else weight.T).double()
        short = torch.linalg.eigh(matrix @ matrix.T).eigenvectors[:, -1]
        long = nn.functional.normalize(short @ matrix, dim=0)
        u, v = (short, long) if wide else (long, short)
        return u.to(weight.dtype), v.to(weight.dtype)


def spectral_layers(root: nn.Module) -> Iterator[SpectralLayer]:
    """Layers under either of PyTorch's APIs, or under the wrapper class that SAGAN code bases share."""
    module: Any
    for module in root.modules():
        for hook in getattr(module, "_forward_pre_hooks", {}).values():
            if isinstance(hook, SpectralNorm):
                weight, u, v = (getattr(module, hook.name + suffix) for suffix in ("_orig", "_u", "_v"))
                yield SpectralLayer(partial(hook.reshape_weight_to_matrix, weight), u, v, hook, "n_power_iterations")
        if isinstance(module, ParametrizationList):
            for index, step in enumerate(module):
                if isinstance(step, _SpectralNorm) and hasattr(step, "_u"):
                    matrix = partial(_input_matrix, module, index)
                    yield SpectralLayer(matrix, step._u, step._v, step, "n_power_iterations")
        if hasattr(module, "power_iterations") and hasattr(getattr(module, "module", None), "weight_bar"):
            inner = module.module
            matrix = partial(torch.flatten, inner.weight_bar, 1)
            yield SpectralLayer(matrix, inner.weight_u, inner.weight_v, module, "power_iterations")


def _input_matrix(chain: Any, index: int) -> Tensor:
    """The weight as it reaches step `index` of a chain of parametrizations."""
    inputs = [chain.original] if chain.is_tensor else [getattr(chain, f"original{i}") for i in range(chain.ntensors)]
    for step in list(chain)[:index]:
        inputs = [step(*inputs)]
    return chain[index]._reshape_weight_to_matrix(inputs[0])
