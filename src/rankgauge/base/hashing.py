"""A salted hash of ids that is the same in every process, machine and library version."""

from hashlib import blake2b
from numbers import Real


def stable_hash(value: object, salt: object = "") -> int:
    """64 evenly spread bits. Ids count as text, so 7, 7.0 and "7" agree and "007" differs."""
    key = _spelled(salt)
    # The salt's length keeps ("ab", "c") apart from ("a", "bc").
    message = b"%d:%b%b" % (len(key), key, _spelled(value))
    return int.from_bytes(blake2b(message, digest_size=8).digest(), "big")


def _spelled(value: object) -> bytes:
    if not isinstance(value, str | int) and isinstance(value, Real) and value % 1 == 0:
        value = int(value)  # type: ignore[call-overload]
    return str(value).encode("utf-8", "surrogatepass")
