from .configurations import CONFIGURATIONS as CONFIGURATIONS
from .configurations import Augmentation as Augmentation
from .configurations import Configuration as Configuration
from .configurations import Layout as Layout
from .model import Detector as Detector
from .training import fit as fit
