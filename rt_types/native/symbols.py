"""Support functions by name, so that to tell whether a kernel needs them imports no native source.

In a Python process, all kernels share one copy of those for tasks and copies.
"""

from collections.abc import Collection

TASKS = frozenset(
    f"rt.{name}"
    for name in (
        *("add_to_group", "block", "drop", "fulfil", "handle", "inherit", "launch"),
        *("new_group", "new_task", "promise", "retain"),
    )
)
COPY_PLAN = "rt.copy_plan"
COPIES = frozenset({"rt.copy", "rt.copy_job", COPY_PLAN})
RUN_LOOPS = "rt.run_loops"
CONTRACTIONS = frozenset(
    f"rt.contraction.run_{kind}" for kind in ("f32", "f32_fused", "f64", "f64_fused", "i32")
)

MATH = "rt.math."
"""The prefix of the elementary functions. A name and a type follow, as in `rt.math.exp.v8f32`."""
ELEMENTARY_FUNCTIONS = {
    **dict.fromkeys(("exp", "exp2", "expm1", "tanh"), "exponentials"),
    **dict.fromkeys(("log", "log2", "log10", "log1p"), "logarithms"),
    **dict.fromkeys(("sin", "cos", "tan", "atan", "atan2"), "trigonometry"),
    **dict.fromkeys(("erf", "erfc"), "error_function"),
    "powf": "power",
}
"""For each, its module in `math/`."""


def is_shared(called: Collection[str]) -> bool:
    """Whether code that calls these functions shares its context with tasks or with a host."""
    return "rt.call_host" in called or not TASKS.isdisjoint(called)
