"""Update rules for games, as `torch.optim` optimisers."""

from landscape.optim.averaging import Average
from landscape.optim.rules import RULES, GameOptimizer, set_gradients

__all__ = ["RULES", "Average", "GameOptimizer", "set_gradients"]
