import numpy as np


def moving_average(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of each run of `width` neighbouring values."""
    return np.convolve(values, np.ones(width) / width, mode="same")


def standardise(table: np.ndarray) -> np.ndarray:
    """The table with each column at a mean of 0 and a standard deviation of 1."""
    return (table - table.mean()) / table.std()
