from .convection import ISO_6946 as ISO_6946
from .convection import WATMUFF as WATMUFF
from .convection import Convection as Convection
from .exposure import weather_face as weather_face
from .face import WeatherFace as WeatherFace
from .reading import read_weather as read_weather
from .record import Weather as Weather
