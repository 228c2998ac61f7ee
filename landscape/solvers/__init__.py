"""Eigenvalue solvers. They see a product and know nothing of games."""
