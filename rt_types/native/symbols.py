"""The support functions that a kernel imports in a Python process, where all share one copy.

They are listed by name, so that loading a cached kernel imports no native source.
"""

from collections.abc import Collection

TASKS = frozenset(
    f"rt.{name}"
    for name in "add_to_group block drop handle inherit launch new_group new_task retain".split()
)
COPY_PLAN = "rt.copy_plan"
COPIES = frozenset({"rt.copy", "rt.copy_job", COPY_PLAN})


def is_shared(called: Collection[str]) -> bool:
    """Whether code that calls these functions shares its context with tasks or with a host."""
    return "rt.call_host" in called or not TASKS.isdisjoint(called)
