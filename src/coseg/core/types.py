"""Type aliases for the arrays that modules exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
RgbArray = NDArray[np.uint8]
"""An RGB image of shape (height, width, 3), after EXIF orientation."""
FloatArray = NDArray[np.float32]
Mask = NDArray[np.bool_]
LabelMap = NDArray[np.uint8]
"""A class id for each pixel; 0 is background."""
