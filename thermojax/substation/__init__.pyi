from .labelled import labels_for as labels_for
from .parts import DIAGNOSED as DIAGNOSED
from .parts import PARTS as PARTS
