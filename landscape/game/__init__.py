"""A game: its players, its sample, and the gradient that each player receives from a batch."""
