"""What `help` and `inspect.signature` tell of a function."""

from rt_types.compiler.plan import CallPlan, Uncallable


def heading(name: str, plan: CallPlan | Uncallable) -> str:
    """The function as MLIR would declare it, less what the caller does not pass."""
    if isinstance(plan, Uncallable):
        return f"@{name} cannot be called from Python: {plan.reason}"
    arguments = ", ".join(f"%{p.name}: {p.shown}" for p in plan.parameters)
    results = ", ".join(result.shown for result in plan.results)
    results = f"({results})" if len(plan.results) > 1 else results
    return f"@{name}({arguments}){results and f' -> {results}'}"


def written(plan: CallPlan) -> list[str]:
    named = zip(plan.keywords, plan.parameters, strict=True)
    return [keyword for keyword, parameter in named if parameter.is_written]


def docstring(name: str, plan: CallPlan | Uncallable) -> str:
    """CPython takes `__text_signature__` from its head, which repeats the name's last part."""
    if isinstance(plan, Uncallable):
        keywords, remark = ["*arguments", "**keywords"], f"note: {plan.remedy}"
    else:
        keywords = list(plan.keywords)
        remark = f"It may write {', '.join(written(plan)) or 'none of its arguments'}."
        if handed := [
            k for k, p in zip(keywords, plan.parameters, strict=True) if p.reaches_handler
        ]:
            remark += f" A handler gets {', '.join(handed)}."
    head = f"{name.rpartition('.')[2]}({', '.join(keywords)})"
    return f"{head}\n--\n\n{heading(name, plan)}\n\n{remark}"
