"""Which Unicode encoding a file is in."""

import codecs

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(data: bytes) -> str:
    # Without a mark, UTF-16 shows by the zero bytes of ASCII characters.
    bare = {(True, False): "utf-16-be", (False, True): "utf-16-le"}
    return next(
        (encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)),
        bare.get((data[:1] == b"\0", data[1:2] == b"\0"), "utf-8"),
    )
