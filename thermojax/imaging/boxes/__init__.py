"""Oriented boxes `[cx, cy, w, h, angle]` in pixels, x right and y down. Names load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
