from .analysis import Analysis, analyze
from .anova import Anova, Effect
from .arrays import ARRAYS, orthogonal_array
from .confirmation import Confirmation, confirm
from .designs import Design, design
from .ratios import signal_to_noise
from .report import write_report
from .study import run_study

__all__ = [
    "ARRAYS",
    "Analysis",
    "Anova",
    "Confirmation",
    "Design",
    "Effect",
    "analyze",
    "confirm",
    "design",
    "orthogonal_array",
    "run_study",
    "signal_to_noise",
    "write_report",
]
