"""Linear operators and their eigenvalues. Nothing here knows of games."""
