from .pictures.palettes import PALETTES as PALETTES
from .pictures.rendering import colourise as colourise
from .pictures.rendering import full_range as full_range
from .pictures.rendering import render as render
from .thermogram import Calibration as Calibration
from .thermogram import Position as Position
from .thermogram import Settings as Settings
from .thermogram import Thermogram as Thermogram
