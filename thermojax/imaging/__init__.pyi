from .thermogram import Calibration as Calibration
from .thermogram import Position as Position
from .thermogram import Settings as Settings
from .thermogram import Thermogram as Thermogram
