from .detecting import detect_files as detect_files
from .detection import Detector as Detector
from .labelled import labels_for as labels_for
from .parts import DIAGNOSED as DIAGNOSED
from .parts import PARTS as PARTS
from .scenes import simulate_folder as simulate_folder
from .scenes import simulate_scene as simulate_scene
from .training import train_files as train_files
