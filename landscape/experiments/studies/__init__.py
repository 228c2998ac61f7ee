"""Whole runs, from training to the results that the paper's figures show."""
