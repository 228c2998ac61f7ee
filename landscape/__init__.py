"""Find out what is wrong with a GAN's training, and see the landscape that it trains in."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that `landscape --help`
# does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
