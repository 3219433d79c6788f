from .equipment import EQUIPMENT as EQUIPMENT
from .folder import simulate_folder as simulate_folder
from .report import TITLE as TITLE
from .report import set_headlines as set_headlines
from .simulation import SIZE as SIZE
from .simulation import Fault as Fault
from .simulation import Scene as Scene
from .simulation import simulate_scene as simulate_scene
