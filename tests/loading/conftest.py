import pytest
import torch
from saved_files import Saved, network

import landscape as ls


@pytest.fixture
def saved():
    return Saved()


@pytest.fixture
def game():
    return ls.gan(network(3, 4), network(4, 1), torch.randn(8, 4), latent=3)
