"""Circuit boards: find hot spots, describe how their heat spreads, and classify it. Names load when used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
