"""Looking for equilibria of small games, and judging what was found."""
