from pathlib import Path

import numpy as np

from thermojax.cases.sweep_file import read_sweep


def test_a_version_1_file_stays_readable(dam_field):
    sweep = read_sweep(Path(__file__).with_name("sweep_v1.h5"))
    assert sweep.values["front.h"].tolist() == [5, 10] and sweep.ok.all() and sweep.method == "exact"
    _, t, truth = dam_field
    np.testing.assert_allclose(
        sweep.temperature[1, np.isin(sweep.t, t), 0], truth[np.isin(t, sweep.t), 0], atol=1e-6
    )
