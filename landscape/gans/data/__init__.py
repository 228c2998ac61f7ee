"""Training data: image files, NumPy arrays and mixtures of Gaussians."""
