from .scores import area_error as area_error
from .scores import iou as iou
from .scores import mean_iou as mean_iou
from .scores import pixel_accuracy as pixel_accuracy
