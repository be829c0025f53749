import numpy as np
from series import moving_average, standardise


def test_only_whole_runs_are_averaged() -> None:
    np.testing.assert_allclose(moving_average(np.arange(6), 3), [1, 2, 3, 4])


def test_each_column_is_standardised() -> None:
    table = standardise(np.array([[1.0, 100], [2, 300], [6, 200]]))
    np.testing.assert_allclose(table.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(table.std(axis=0), 1)
