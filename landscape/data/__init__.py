"""Training data: mixtures of Gaussians, and images as people store them."""
