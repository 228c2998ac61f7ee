"""Small games, methods that look for their equilibria, and tests of what was found."""
