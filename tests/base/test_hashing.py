import hashlib

import numpy as np

from rankgauge.base.hashing import stable_hash


def test_the_value_is_pinned():
    digest = hashlib.blake2b(b"3:armu1", digest_size=8).hexdigest()
    assert stable_hash("u1", "arm") == int(digest, 16)


def test_ids_count_as_text():
    sevens = [7, 7.0, "7", np.int64(7), np.float32(7)]
    assert len({stable_hash(seven, "s") for seven in sevens}) == 1
    assert stable_hash("007", "s") != stable_hash(7, "s")
    assert stable_hash("c", "ab") != stable_hash("bc", "a")


def test_patterned_ids_fill_every_bucket():
    assert len({stable_hash(n << 22, "s") % 100 for n in range(3000)}) == 100
