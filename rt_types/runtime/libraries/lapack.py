"""SciPy's BLAS and LAPACK, which serve the Fortran symbols that no library defines."""

import re
from contextlib import suppress
from importlib import import_module

from rt_types.foreign.dlpack import capsule_name, capsule_pointer


def scipy_routine(symbol: str) -> int | None:
    """The address of a routine such as `dpotrf_`. Its integers have 32 bits."""
    for module in ("lapack", "blas") if re.fullmatch(r"[sdcz][a-z0-9]{3,5}_", symbol) else ():
        with suppress(ImportError, KeyError):
            capsule = import_module(f"scipy.linalg.cython_{module}").__pyx_capi__[symbol[:-1]]
            return int(capsule_pointer(capsule, capsule_name(capsule)))
    return None
