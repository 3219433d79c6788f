from .model import Detector as Detector
from .network import Layout as Layout
from .preprocessing import Augmentation as Augmentation
from .training import CONFIGURATIONS as CONFIGURATIONS
from .training import Configuration as Configuration
from .training import fit as fit
