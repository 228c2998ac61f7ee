"""Training comparison GANs into run folders that the analyses open."""
