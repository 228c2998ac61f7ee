"""Replacements for PyTorch layers: exact where its derivatives are wrong, fast where slow."""
