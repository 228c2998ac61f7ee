"""Settings for the tests and for the examples in docstrings."""

import os

import numpy as np
import pytest
import torch
from hypothesis import settings

import landscape as ls

os.environ["MPLBACKEND"] = "agg"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests, and the commands they start, run side by side
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, doctest_namespace):
    torch.manual_seed(0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    doctest_namespace.update(ls=ls, np=np, torch=torch)
