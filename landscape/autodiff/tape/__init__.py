"""Tapes: the calls that some code made to PyTorch, which can be made again at other weights.

A replay never runs the code itself, so it can use another precision, device or process.
"""
