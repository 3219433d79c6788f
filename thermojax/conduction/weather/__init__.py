"""Weather files, and the face of a wall that stands in that weather.

Names load on first use: only reading weather and building a face from it need pandas and pvlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
