"""A salted hash of ids that is the same in every process, machine and library version."""

from hashlib import blake2b

from rankgauge.base.spelling import spelled


def stable_hash(value: object, salt: object = "") -> int:
    """64 evenly spread bits. Ids count as text, so 7, 7.0 and "7" agree and "007" differs."""
    key, text = (str(spelled(part)).encode() for part in (salt, value))
    # The salt's length keeps ("ab", "c") apart from ("a", "bc").
    message = b"%d:%b%b" % (len(key), key, text)
    return int.from_bytes(blake2b(message, digest_size=8).digest(), "big")
