"""What a game generates at some weights, and the data that it should resemble."""

import torch
from torch import Tensor

from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point, point_of
from landscape.errors import require_count
from landscape.game.game import Game
from landscape.loading.load import Loadable, load


def generate(game: Game, at: Loadable = None, count: int = 64) -> Tensor | None:
    """Generate samples, from the same latents at every checkpoint.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        count: How many samples to make. A recorded game has no more than it recorded.

    Returns:
        The samples on the CPU, or None if the game has no generator.
    """
    require_count("`count`", count)
    return generate_at(game, point_of(game, load(game, at).weights), count)


def generate_at(game: Game, point: Point, count: int) -> Tensor | None:
    if game.roles is None:
        return None
    samples: list[Tensor] = []
    with evaluator_for(game, point).opened(point) as evaluator:
        for number, batch in enumerate(game.batches_to_generate_from()):
            generated = evaluator.observe(game.generate, batch, number)
            if generated is not None:
                samples.append(generated.cpu())
            if sum(map(len, samples)) >= count:
                break
    return torch.cat(samples)[:count].contiguous() if samples else None


def real_samples(game: Game, count: int) -> Tensor | None:
    """Up to `count` samples of the game's data, on the CPU."""
    samples: list[Tensor] = []
    for batch in game.batches:
        real = game.real_samples(batch)
        if real is not None:
            samples.append(real.cpu())
        if sum(map(len, samples)) >= count:
            break
    return torch.cat(samples)[:count] if samples else None
