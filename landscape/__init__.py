"""Why a GAN trains the way it does: the path-angle and Jacobian spectrum of its gradient field."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so `landscape --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
