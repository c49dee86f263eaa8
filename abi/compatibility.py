"""Whether the callers of one ABI report's functions still work with those of another."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IndexType, MemRefType, NoneAttr
from xdsl.ir import Attribute

from rt_types.abi.conventions import find_convention
from rt_types.abi.report import SCHEMA_VERSION, Report, leaves_of
from rt_types.abi.summaries import FRESH
from rt_types.abi.targets import find_target
from rt_types.layout.algebra.strided import UNKNOWN
from rt_types.types import AsyncValueType
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes
from rt_types.types.parser import as_type, format_type
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, static_sizes, static_view


class Change(NamedTuple):
    what: str
    old: object
    new: object
    breaks: bool = True


def compare(old: Report, new: Report) -> Report:
    """Each function and global that was added, removed or changed, with its changes."""
    is_detailed = all("scope" in f for report in (old, new) for f in report["functions"])
    functions = _compared(_callable(old, is_detailed), _callable(new, is_detailed), changes_of)
    # A report without the key does not tell which globals there are.
    sides = [{g["name"]: g for g in r["globals"]} for r in (old, new) if "globals" in r]
    globals = _compared(sides[0], sides[1], _global_changes) if len(sides) == 2 else []
    breaks = any(each["breaks"] for each in functions + globals)
    found = {"functions": functions, "globals": globals}
    return {"schema_version": SCHEMA_VERSION, "breaks": breaks} | found


def _compared(
    before: Mapping[str, Report],
    after: Mapping[str, Report],
    changes_between: Callable[[Report, Report], Iterable[Change]],
) -> list[Report]:
    found = []
    for name in {**before, **after}:
        if name in before and name in after:
            status, changes = "changed", list(changes_between(before[name], after[name]))
        else:
            status, changes = "removed" if name in before else "added", []
        if changes or status != "changed":
            is_missed = status == "removed" and not before[name].get("is_import")
            breaks = is_missed or any(change.breaks for change in changes)
            listed = [change._asdict() for change in changes]
            found.append({"name": name, "status": status, "breaks": breaks, "changes": listed})
    return found


def _global_changes(old: Report, new: Report) -> Iterator[Change]:
    for key in "symbol", "type":
        yield from _differing(f"the {key}", old[key], new[key])
    was, now = old["is_constant"], new["is_constant"]
    yield from _differing("being constant", was, now, breaks=now)


def _callable(report: Report, is_detailed: bool) -> dict[str, Report]:
    """All but the private definitions. Functions of one name are told apart by their order.

    Unless both reports are detailed, as an earlier release's are not, no scope or body counts.
    """
    found: dict[str, Report] = {}
    options = {key: report[key] for key in ("convention", "target", "index_bits")}
    if "is_checked" in report and find_convention(report["convention"]).returns_status:
        options["is_checked"] = report["is_checked"]
    for function in report["functions"]:
        if function.get("is_public", True) or not (is_detailed and function["has_body"]):
            scope = [] if is_detailed else function.get("scope", [])
            name, count = function.get("name", "").removeprefix("::".join([*scope, ""])), 1
            while (key := name + f" ({count})" * (count > 1)) in found:
                count += 1
            found[key] = options | {"is_variadic": False} | function
    return found


def changes_of(old: Report, new: Report) -> Iterator[Change]:
    """Those between two reports of a function, each of which has its convention and target."""
    for key, what in ("is_public", "being public"), ("has_body", "having a body"):
        if old.get(key) and not new.get(key, True):
            yield Change(what, True, False)
    if "error" in old or "error" in new:
        yield from _unknown_changes(old, new)
        return
    if not find_target(old["target"]).runs_code_of(find_target(new["target"])):
        yield Change("the target", old["target"], new["target"])
    if old["index_bits"] != new["index_bits"]:  # It breaks only what has an index.
        yield Change("the width of index", old["index_bits"], new["index_bits"], False)
    if old["convention"] != new["convention"]:
        # Among upstream's conventions, the symbol and the slots tell whether it matters.
        sides = [find_convention(each["convention"]) for each in (old, new)]
        breaks = any(side.packs_arguments or side.returns_status for side in sides)
        yield Change("the convention", old["convention"], new["convention"], breaks)
    # Safe bindings rely on the checks, and link to a symbol that only a checked library has.
    yield from _changed("is_checked", old, new, breaks=old.get("is_checked", False))
    for key in "symbol", "is_kernel", "is_variadic":
        if key in old and old[key] != new.get(key, False):
            yield Change(key.removeprefix("is_"), old[key], new.get(key, False))
    yield from _differing("the leading slots", *(_slots(f["leading_slots"]) for f in (old, new)))
    for role in "argument", "result":
        before, after = (leaves_of(function[f"{role}s"]) for function in (old, new))
        yield from _differing(f"the number of {role}s", len(before), len(after))
        for i, (was, now) in enumerate(zip(before, after, strict=False)):
            bits = old["index_bits"], new["index_bits"]
            who = f"{role} {i}" + f" ({was.get('name')})" * ("name" in was)
            for change in _value_changes(was, now, role == "result", bits):
                yield change._replace(what=f"{who}: {change.what}")


def _unknown_changes(old: Report, new: Report) -> list[Change]:
    """Where neither has an ABI, callers are safe only if all else that is known stays."""
    reasons = [each.get("error", "known").partition("\n")[0] for each in (old, new)]
    if "error" not in old or "error" not in new:
        return _differing("the ABI", *reasons, breaks="error" in new)
    was, now = (format_type(f["signature"]) if "signature" in f else "unknown" for f in (old, new))
    if was != now or was == "unknown":
        return [Change("the signature, whose ABI is not known", was, now)]
    keys = "symbol", "convention", "target", "index_bits"
    found = [c for key in keys for c in _differing(f"the {key}", old.get(key), new.get(key))]
    return found + _differing("why it has no ABI", *reasons)


def _differing(what: str, *sides: object, breaks: bool = True) -> list[Change]:
    old, new = sides
    return [Change(what, old, new, breaks)] if old != new else []


def _slots(parts: Sequence[Report]) -> str:
    """Slots or fields, each with its offset if it has one. Only a pointer's size is not in its type."""
    return ", ".join(
        part["type"]
        + f" of {part['size_bytes']} bytes" * (part["type"] == "ptr" and part["size_bytes"] != 8)
        + f" at {part.get('offset_bytes')}" * ("offset_bytes" in part)
        for part in parts
    ) or "none"  # fmt: skip


def _value_changes(
    old: Report, new: Report, is_result: bool, index_bits: tuple[int, int]
) -> list[Change]:
    found = list(
        _type_changes(as_type(old["abi_type"]), as_type(new["abi_type"]), is_result, index_bits)
    )
    if not found:
        found += _differing("the type", *(format_type(v["type"]) for v in (old, new)), breaks=False)
    if is_result:
        found += _differing("the offset", old["offset_bytes"], new["offset_bytes"])
        found += _changed("ownership", old, new, breaks=old.get("ownership") == FRESH)
    else:
        found += _changed("is_written", old, new, breaks=new.get("is_written", False))
        found += _differing("the name", old["name"], new["name"], breaks=False)
        found += _differing("the slots", _slots(old["slots"]), _slots(new["slots"]))
    found += _extension_changes(old, new, is_result)
    return found + _differing("the fields", _slots(old["fields"]), _slots(new["fields"]))


def _changed(key: str, old: Report, new: Report, breaks: bool) -> list[Change]:
    what = f"being {key.removeprefix('is_')}" if key.startswith("is_") else f"the {key}"
    return _differing(what, old[key], new[key], breaks=breaks) if key in old and key in new else []


def _extension_changes(old: Report, new: Report, is_result: bool) -> list[Change]:
    """A caller extends an argument as C would unless told otherwise. A callee only if told."""
    was, now = (value.get("extension", "none") for value in (old, new))
    usual = "zeroext" if re.match(r"i1$|ui", old["abi_type"]) else "signext"
    is_safe = was == "none" if is_result else now == "none" or (was, now) == ("none", usual)
    return _differing("the extension", was, now, breaks=not is_safe)


def _type_changes(
    old: Attribute,
    new: Attribute,
    is_result: bool,
    index_bits: tuple[int, int],
    what: str = "the type",
) -> Iterator[Change]:
    if isinstance(old, AsyncValueType) and isinstance(new, AsyncValueType):
        yield from _type_changes(
            old.value_type, new.value_type, is_result, index_bits, "the content"
        )
    elif isinstance(old, AnyMemRefType) and isinstance(new, AnyMemRefType):
        yield from _memref_changes(old, new, is_result, index_bits)
    else:
        texts = (
            f"i{bits}" if isinstance(type, IndexType) else mlir_text(type)
            for type, bits in zip((old, new), index_bits, strict=True)
        )
        yield from _differing(what, *texts)


def _memref_changes(
    old: AnyMemRefType, new: AnyMemRefType, is_result: bool, index_bits: tuple[int, int]
) -> Iterator[Change]:
    """An argument's type may come to allow more, and a result's less."""
    elements = old.element_type, new.element_type
    for change in _type_changes(*elements, is_result, index_bits, "the element type"):
        yield change._replace(breaks=True)  # Either side may write an element.
    yield from _differing("the memory space", *(_text(t.memory_space, "none") for t in (old, new)))
    yield from _differing("the index width of its descriptor", *index_bits)
    ranks = [type.get_num_dims() if isinstance(type, MemRefType) else "*" for type in (old, new)]
    yield from _differing("the rank", *ranks)
    if ranks[0] != ranks[1] or not (isinstance(old, MemRefType) and isinstance(new, MemRefType)):
        return
    given, wanted = (new, old) if is_result else (old, new)
    for axis, sizes in enumerate(zip(static_sizes(old), static_sizes(new), strict=True)):
        was, now = ("?" if size is UNKNOWN else size for size in sizes)
        breaks = static_sizes(wanted)[axis] is not UNKNOWN
        yield from _differing(f"the size on axis {axis}", was, now, breaks=breaks)
    layouts = (_text(type.layout, "row-major") for type in (old, new))
    yield from _differing("the layout", *layouts, breaks=not _has_layout(given, wanted))


def _text(attribute: Attribute, default: str) -> str:
    return default if isinstance(attribute, NoneAttr) else mlir_text(attribute)


def _has_layout(given: MemRefType, wanted: MemRefType) -> bool:
    """Whether each memref of one type has the offset and the strides that the other asks for."""
    if placement_of(given) or placement_of(wanted):
        return placement_of(given) == placement_of(wanted)
    sizes = symbolic_sizes(given)
    has, needs = (implied_view(type, sizes) or static_view(type) for type in (given, wanted))
    if has is None or needs is None:
        return False
    steps = zip(
        (has.offset, *has.strides), (needs.offset, *needs.strides), (0, *sizes), strict=True
    )
    return all(need is UNKNOWN or found == need or size == 1 for found, need, size in steps)
