"""The digest by which the cache and the support code name things."""

from _blake2 import blake2b  # As `hashlib.blake2b`, without 3.5 MiB of OpenSSL in every process.
from collections.abc import Iterable

DIGEST_BYTES = 32


def digest_of(parts: Iterable[bytes | memoryview]) -> bytes:
    digest = blake2b(digest_size=DIGEST_BYTES)
    for part in parts:
        digest.update(part)
    return digest.digest()
