"""Simulated thermograms of substation equipment, with every part's box and the truth about defects."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
