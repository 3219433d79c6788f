from .model import Segmenter as Segmenter
from .network import Layout as Layout
from .network import UNet as UNet
from .training import fit as fit
