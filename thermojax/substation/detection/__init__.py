"""Equipment parts as oriented boxes, by Oriented R-CNN (Xie et al., 2021)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
