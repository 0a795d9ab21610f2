import tempfile

import numpy as np
import polars as pl
import pytest

from rankgauge import InputError
from rankgauge.inputs.keys.spilling import by_key


def stream(keys):
    return pl.DataFrame({"key": keys}).with_row_index().iter_slices(500)


def test_what_fits_comes_in_one_piece():
    [[first, second, third]] = by_key([stream(range(1200)), stream(["a"]), []], "key")
    assert (first["key"].to_list(), len(second), len(third)) == (list(range(1200)), 1, 0)


@pytest.mark.parametrize("shape", ["even", "skewed", "one key"])
def test_keys_stay_whole_and_in_order_across_streams(shape):
    rng = np.random.default_rng(0)
    keys = {
        "even": rng.integers(-300, 300, 3000),
        "skewed": rng.zipf(1.8, 3000),
        "one key": np.full(3000, 7),
    }[shape]
    texts = [*map(str, keys[:400]), "007", "x", None]
    seen, counts = set(), np.zeros(2, int)
    for frames in by_key([stream(keys), stream(texts)], "key", budget=8000):
        here = {str(key) for frame in frames for key in frame["key"]}
        assert not here & seen
        seen |= here
        counts += [len(frame) for frame in frames]
        assert len(frames[0]) < 700 or frames[0]["key"].n_unique() == 1
        for frame in frames:
            assert frame.select((pl.col("index").cast(int).diff().over("key") > 0).all()).item()
    assert counts.tolist() == [3000, 403]


def test_an_interrupted_spill_leaves_no_file(tmp_path, monkeypatch):
    def interrupted():
        yield from stream(range(2000))
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        list(by_key([interrupted()], "key", budget=4000))
    assert not list(tmp_path.iterdir())


def test_an_unusable_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="TMPDIR"):
        list(by_key([stream(range(2000))], "key", budget=4000))
