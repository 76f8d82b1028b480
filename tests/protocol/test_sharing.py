import numpy as np
import pandas as pd
import psutil

from mlp_research.protocol.sharing import share


def test_a_wide_table_is_mapped_not_copied_through_one_descriptor(tmp_path):
    frame = pd.DataFrame({f"x{i}": np.arange(50.0) + i for i in range(1500)}, copy=False)
    frame = pd.concat([frame, pd.Series(["a", "b"] * 25, name="kind", dtype="category")], axis=1)
    before = psutil.Process().num_fds()
    mapped = share([frame], tmp_path / "1")[0].get()
    assert psutil.Process().num_fds() <= before + 1
    pd.testing.assert_frame_equal(mapped, frame)
    assert not mapped["x7"].array._ndarray.flags.writeable
