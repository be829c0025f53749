import numpy as np
from series import moving_average


def test_moving_average() -> None:
    assert moving_average(np.array([2, 4, 6]), 2).tolist() == [3, 5]
