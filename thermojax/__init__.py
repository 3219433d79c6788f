"""Heat conduction and infrared inspection in JAX.

Names load on first use, so importing the package costs nothing and changes no JAX setting.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
