"""What each of JAX's custom calls takes and gives, and how it calls its Fortran routine.

The names are those of LAPACK's documentation. `a:mn` is a batch of arrays, with a letter for the size
of each axis. The operands bind those letters, and these follow from them:

| k = min(m, n) | e = n - 1 | x, y: the columns of U and the rows of V^T |

A result that has the name of an operand starts as a copy of that, which the routine overwrites.
"""

import re
from typing import NamedTuple

MARK = "rt.lapack"
"""Marks the declaration that stands for such a call. It holds the call's name and attributes."""


class Routine(NamedTuple):
    operands: str
    results: str
    parameters: str
    """In Fortran's order. The real routines lack `rwork` and `lrwork`, and the complex ones `wi`."""


_SVD = "a s:k u:mx vt:yn info:", "m n a lda s u ldu vt ldvt work lwork rwork"
_ROUTINES = {
    "potrf": Routine("a:nn", "a info:", "uplo n a lda info"),
    "getrf": Routine("a:mn", "a ipiv:k info:", "m n a lda ipiv info"),
    "trsm": Routine("a:qq b:mn", "b", "side uplo trans_x diag m n alpha a lda b ldb"),
    "gtsv": Routine("dl:m d:m du:m b:mn", "dl d du b info:", "m n dl d du b ldb info"),
    "geqrf": Routine("a:mn", "a tau:k", "m n a lda tau work lwork info"),
    "geqp3": Routine("a:mn jpvt:n", "a jpvt tau:k", "m n a lda jpvt tau work lwork rwork info"),
    "orgqr": Routine("a:mn tau:r", "a", "m n r a lda tau work lwork info"),
    "ormqr": Routine(
        "a:qp tau:r c:mn", "c", "left transpose m n r a lda tau c ldc work lwork info"
    ),
    "syevd": Routine(
        "a:nn", "a s:n info:", "mode uplo n a lda s work lwork rwork lrwork iwork liwork info"
    ),
    "sytrd": Routine("a:nn", "a s:n sub:e tau:e info:", "uplo n a lda s sub tau work lwork info"),
    "gehrd": Routine("a:nn", "a tau:e info:", "n low high a lda tau work lwork info"),
    "gesdd": Routine("a:mn", _SVD[0], f"mode {_SVD[1]} iwork info"),
    "gesvd": Routine("a:mn", _SVD[0], f"mode mode {_SVD[1]} info"),
    "geev": Routine(
        "a:nn",
        "w:n wi:n vl:nn vr:nn info:",
        "compute_left compute_right n a lda w wi vl ldvl vr ldvr work lwork rwork info",
    ),
    "gees": Routine(
        "a:nn",
        "a vs:nn w:n wi:n sdim: info:",
        "mode sort unused n a lda sdim w wi vs ldvs work lwork rwork unused info",
    ),
}
_COMPLEX_NAMES = {"orgqr": "ungqr", "ormqr": "unmqr", "syevd": "heevd", "sytrd": "hetrd"}

INTEGER_ARRAYS = ("info", "ipiv", "iwork", "jpvt", "sdim")
REAL_ARRAYS = ("rwork", "s", "sub")


class Call(NamedTuple):
    symbol: str
    """As Fortran's compilers write it."""
    family: str
    """The name of the real routine, without the letter of its type."""
    routine: Routine

    def letters(self, attribute: str) -> str:
        """Those that an attribute may have. Those of a Boolean stand for false and true."""
        if attribute == "mode":
            return "ASN" if self.family in ("gesdd", "gesvd") else "NV"
        return {
            "compute_left": "NV",
            "compute_right": "NV",
            "diag": "NU",
            "left": "RL",
            "side": "RL",
            "sort": "N",
            "trans_x": "NTC",
            "transpose": "NC" if self.symbol[0] in "cz" else "NT",
            "uplo": "LU",
        }.get(attribute, "")


def _call(letter: str, family: str) -> Call:
    is_complex = letter in "cz"
    name = _COMPLEX_NAMES.get(family, family) if is_complex else family
    absent = r" wi\S*" if is_complex else r" l?rwork"
    routine = Routine(*(re.sub(absent, "", part) for part in _ROUTINES[family]))
    return Call(f"{letter}{name}_", family, routine)


CALLS = {
    f"lapack_{call.symbol}ffi": call
    for call in (_call(letter, family) for letter in "sdcz" for family in _ROUTINES)
}
