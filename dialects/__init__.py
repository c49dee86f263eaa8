"""Reading MLIR: the `rt` and `async` dialects, and the ops, syntax and checks that xDSL lacks.

Each dialect has a file or a folder of its name. xDSL's own classes are never modified.
"""

from typing import TYPE_CHECKING

from rt_types.lazy import lazy_names

if TYPE_CHECKING:
    from rt_types.dialects.async_ import ASYNC
    from rt_types.dialects.registry import new_context
    from rt_types.dialects.rt.ops import RT

__all__ = ["ASYNC", "RT", "new_context"]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__, {"async_": "ASYNC", "rt.ops": "RT", "registry": "new_context"}
    )


def __dir__() -> list[str]:
    return __all__
