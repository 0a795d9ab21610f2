"""``assign`` and ``swap`` promise the same result in every version. Never change these values."""

import rankgauge as rg


def test_assign():
    equal = "".join(rg.assign(f"user-{i}") for i in range(40))
    assert equal == "babaabaaabbabbaaabbbabbaaababbaabbbbbbbb"
    weighted = "".join(rg.assign(i, {"a": 70, "b": 20, "c": 10}, "new-ranker") for i in range(40))
    assert weighted == "caaaaaababaaaaabcabaacabababaacacabbaaaa"


def test_assign_with_every_kind_of_id():
    users = (7, 7.0, "7", "007", "é", "用户", 2**70, -1, 1.5, b"abc")
    variants = [rg.assign(user, range(1000), salt="s") for user in users]
    assert variants == [623, 623, 623, 30, 641, 521, 66, 499, 685, 579]


def test_which_requests_swap():
    swapped = [i for i in range(100) if rg.swap("abcd", i).items[0] != "a"]
    assert swapped == [2, 3, 5, 8, 11, 12, 35, 42, 51, 62, 63, 64, 76, 80, 89, 90]


def test_which_item_is_swapped():
    def first(request, **options):
        return rg.swap(range(12), request, rate=1, **options).original_positions[0]

    assert rg.swap("abcd", "r-1041", rate=1) == (["b", "a", "c", "d"], [2, 1, 3, 4])
    assert [first(f"r-{i}") for i in range(14)] == [8, 7, 2, 9, 3, 3, 6, 6, 7, 3, 10, 7, 7, 4]
    assert [first(i, depth=4, salt="s") for i in range(12)] == [2, 2, 2, 4, 2, 2, 4, 4, 3, 3, 3, 4]
