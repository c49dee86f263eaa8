"""Random kernels of one vector op each, against NumPy and upstream MLIR."""

import functools

import numpy as np
import pytest
import upstream
from vector_kernels import Kernel, affine_map, check, source, spelled, vector

import rt_types as rt


def transpose(k):
    a = k.array(k.shape(1, 4))
    order = k.order(a.ndim)
    r = a.transpose(order)
    k.output(f"vector.transpose {k.input(a)}, {order} : {vector(a)} to {vector(r)}", r)
    flat = a.reshape(-1, 1)
    k.output(f"vector.shape_cast {k.input(a)} : {vector(a)} to {vector(flat)}", flat)


def broadcast(k):
    shape = k.shape()
    a = k.array([k.pick([1, n]) for n in shape[k.rng.integers(len(shape) + 1) :]])
    name, type = k.operand(a)
    r = np.broadcast_to(a, shape)
    k.output(f"vector.broadcast {name} : {type} to {vector(r)}", r)


def extract_and_insert(k):
    a = k.array(k.shape(1), k.pick([np.float32, np.int8]))
    at = tuple(k.pick(range(n)) for n in a.shape[: k.rng.integers(1, a.ndim + 1)])
    is_dynamic = k.pick([False, True])
    k.runs_upstream = not is_dynamic or a.ndim == 1
    position = ", ".join(k.indices([i]) if is_dynamic and k.pick([0, 1, 1]) else str(i) for i in at)
    part, r = k.array(a.shape[len(at) :], a.dtype), a.copy()
    r[at] = part
    whole, (name, type) = k.input(a), k.operand(part)
    k.output(f"vector.extract {whole}[{position}] : {type} from {vector(a)}", a[at], True)
    k.output(f"vector.insert {name}, {whole}[{position}] : {type} into {vector(a)}", r)


def slices(k):
    a = k.array(k.shape(1))
    starts = [k.pick(range(n)) for n in a.shape]
    sizes = [k.pick(range(1, n - start + 1)) for n, start in zip(a.shape, starts, strict=True)]
    n, whole = k.pick(range(1, a.ndim + 1)), k.input(a)
    window = tuple(slice(at, at + size) for at, size in zip(starts, sizes, strict=True))
    where, r = f"offsets = {starts[:n]}, sizes = {sizes[:n]}, strides = {[1] * n}", a[window[:n]]
    k.output(f"vector.extract_strided_slice {whole} {{{where}}} : {vector(a)} to {vector(r)}", r)
    part, r = k.array(sizes[-n:]), a.copy()
    r[(*starts[:-n], *window[-n:])] = part
    where, types = f"offsets = {starts}, strides = {[1] * n}", f"{vector(part)} into {vector(a)}"
    k.output(f"vector.insert_strided_slice {k.input(part)}, {whole} {{{where}}} : {types}", r)


def shuffle(k):
    rest = k.shape(0, 2)
    a, b = (k.array(k.shape(1, 1) + rest) for _ in range(2))
    mask = k.rng.integers(len(a) + len(b), size=k.pick([1, 3, 7])).tolist()
    text = f"vector.shuffle {k.input(a)}, {k.input(b)} {mask} : {vector(a)}, {vector(b)}"
    k.output(text, np.concatenate([a, b])[mask])


def interleave(k):
    a, b = k.array((2, *k.shape(1, 2)))
    r = np.stack([a, b], axis=-1).reshape(*a.shape[:-1], -1)
    k.output(f"vector.interleave {k.input(a)}, {k.input(b)} : {vector(a)} -> {vector(r)}", r)
    k.lines.append(f"%even, %odd = vector.deinterleave {k.input(r)} : {vector(r)} -> {vector(a)}")
    k.output("", a, name="%even")
    k.output("", b, name="%odd")
    bits = a.view(np.int8)
    k.output(f"vector.bitcast {k.input(a)} : {vector(a)} to {vector(bits)}", bits)


def elements(k):
    a = k.array(k.shape(0, 2))
    k.lines.append(f"%e:{a.size} = vector.to_elements {k.input(a)} : {vector(a)}")
    order = k.order(a.size)
    text = f"vector.from_elements {', '.join(f'%e#{i}' for i in order)} : {vector(a)}"
    k.output(text, a.ravel()[order].reshape(a.shape))


def masks(k):
    shape = k.shape(1)
    bounds = [k.pick([-(2**40), -1, *range(n + 2), *range(1, n), 2**32]) for n in shape]
    for op, sizes in (
        ("create_mask", bounds),
        ("constant_mask", [k.pick(range(n)) + 1 for n in shape]),
    ):
        r = np.all([at < n for at, n in zip(np.indices(shape), sizes, strict=True)], axis=0)
        operands = k.indices(sizes) if op == "create_mask" else sizes
        k.output(f"vector.{op} {operands} : {vector(r)}", r)
    k.runs_upstream = max(map(abs, bounds)) < 2**31  # It cuts the bounds to 32 bits.


def _folded(combine, terms, mask, kept, initial):
    order = [*(axis for axis in range(terms.ndim) if axis not in kept), *kept]
    rows = (np.transpose(a, order).reshape(-1, *initial.shape) for a in (terms, mask))
    steps = zip(*rows, strict=True)
    return functools.reduce(lambda r, s: np.where(s[1], combine(r, s[0]), r), steps, initial)


def _reduced(k, text, combine, terms, kept, initial, type):
    mask = np.ones(terms.shape, bool)
    if k.pick([0, 0, 1]):
        mask = k.array(terms.shape, bool)
        text = k.masked(text, mask, type)
    k.output(text, _folded(combine, terms, mask, kept, initial), True)


def reduction(k):
    dtype, kind, combine = k.kind()
    a, initial = k.array(k.pick([1, 3, 8]), dtype), k.array((), dtype)
    head, tail = (
        f"vector.reduction <{kind}>, {k.input(a)}",
        f": {vector(a)} into {spelled(initial)}",
    )
    k.output(f"{head} {tail}", functools.reduce(combine, a), True)
    _reduced(k, f"{head}, {k.scalar(initial)} {tail}", combine, a, [], initial, spelled(initial))


def multi_reduction(k):
    dtype, kind, combine = k.kind()
    a = k.array(k.shape(1), dtype)
    a = np.clip(a, -2, 2) if kind == "mul" else a
    dropped = sorted(k.order(a.ndim)[: k.rng.integers(1, a.ndim + 1)])
    kept = [axis for axis in range(a.ndim) if axis not in dropped]
    initial = k.array([a.shape[axis] for axis in kept], dtype)
    name, type = k.operand(initial)
    text = (
        f"vector.multi_reduction <{kind}>, {k.input(a)}, {name} {dropped} : {vector(a)} to {type}"
    )
    _reduced(k, text, combine, a, kept, initial, type)


def contract(k):
    dtype, kind, combine = k.kind()
    kind, combine = (kind, combine) if kind != "mul" and k.pick([0, 1]) else ("add", np.add)
    narrow = k.pick([dtype, np.int8 if dtype is np.int32 else np.float32])
    # Each axis is in the operands that its word names: left, right, accumulator.
    roles = ["lr", *(k.pick(["lr", "la", "ra", "lra"]) for _ in range(k.rng.integers(4)))]
    shape = k.shape(len(roles), len(roles))
    axes = [[i for i in k.order(len(roles)) if letter in roles[i]] for letter in "lra"]
    a, b, c = (
        k.array([shape[i] for i in its], t)
        for its, t in zip(axes, (narrow, narrow, dtype), strict=True)
    )
    terms = np.einsum(a.astype(dtype), axes[0], b.astype(dtype), axes[1], range(len(roles)))
    maps = ", ".join(affine_map(len(roles), its) for its in axes)
    iterators = ", ".join('"reduction"' if role == "lr" else '"parallel"' for role in roles)
    trait = f"indexing_maps = [{maps}], iterator_types = [{iterators}], kind = #vector.kind<{kind}>"
    name, type = k.operand(c)
    operands = f"{k.input(a)}, {k.input(b)}, {name} : {vector(a)}, {vector(b)} into {type}"
    k.runs_upstream = kind == "add" and narrow is dtype
    _reduced(k, f"vector.contract {{{trait}}} {operands}", combine, terms, axes[2], c, type)


def outer_product(k):
    dtype, kind, combine = k.kind()
    a, b = k.array(k.shape(1, 1), dtype), k.array(k.shape(0, 1), dtype)
    product, (name, type) = np.multiply.outer(a, b), k.operand(b)
    c, head = k.array(product.shape, dtype), f"vector.outerproduct {k.input(a)}, {name}"
    k.output(f"{head} : {vector(a)}, {type}", product)
    text = f"{head}, {k.input(c)} {{kind = #vector.kind<{kind}>}} : {vector(a)}, {type}"
    _reduced(k, text, combine, product, range(c.ndim), c, vector(c))


def scan(k):
    a, inclusive, k.runs_upstream = k.array(k.shape(1), np.int32), k.pick([False, True]), False
    axis = k.pick(range(a.ndim))
    initial = k.array(np.delete(a.shape, axis), np.int32) * (not inclusive)
    initial = np.asarray(initial)
    r = np.cumsum(a, axis, np.int32) - a * (not inclusive) + np.expand_dims(initial, axis)
    how = f"{{inclusive = {str(inclusive).lower()}, reduction_dim = {axis}}}"
    operands = f"{k.input(a)}, {k.input(initial)} {how} : {vector(a)}, {vector(initial)}"
    k.lines.append(f"%all, %last = vector.scan <add>, {operands}")
    k.output("", r, name="%all")
    k.output("", r.take(-1, axis), name="%last")


def transfer(k):
    is_read, dtype = k.pick([False, True]), k.pick([np.float32, np.float32, np.int8, bool])
    m = k.array([n + 1 for n in k.shape()], dtype)
    axes = k.order(m.ndim)[: k.pick([*range(m.ndim + 1), m.ndim])]
    if is_read and axes and k.pick([0, 1]):
        axes.insert(k.pick(range(len(axes) + 1)), None)
    start, v = [k.pick(range(n)) for n in m.shape], k.array(k.shape(len(axes), len(axes)), dtype)
    lengths = dict(zip(axes, v.shape, strict=True))
    used = sorted(axis for axis in axes if axis is not None)
    has_mask = bool(used) and k.pick([False, True])
    mask = k.array([lengths[axis] for axis in used], bool) | (not has_mask)
    fits = [
        a is None or (start[a] + lengths[a] <= m.shape[a] and k.pick([False, True])) for a in axes
    ]
    after, padding = m.copy(), k.array((), dtype)
    for lane in np.ndindex(v.shape):
        steps = dict(zip(axes, lane, strict=True))
        at = tuple(first + steps.get(axis, 0) for axis, first in enumerate(start))
        is_active = np.less(at, m.shape).all() and mask[tuple(steps[axis] for axis in used)]
        if is_read:
            v[lane] = m[at] if is_active else padding
        elif is_active:
            after[at] = v[lane]
    k.expected[len(k.arguments)] = after
    memref, type = k.memory(m, k.pick([False, True]))
    place, last = f"{memref}[{k.indices(start)}]", f", {k.input(mask)}" if has_mask else ""
    how = f"{{permutation_map = {affine_map(m.ndim, axes)}, in_bounds = {str(fits).lower()}}}"
    if is_read:
        k.output(
            f"vector.transfer_read {place}, {k.scalar(padding)}{last} {how} : {type}, {vector(v)}",
            v,
        )
    else:
        k.lines.append(
            f"vector.transfer_write {k.input(v)}, {place}{last} {how} : {vector(v)}, {type}"
        )


def masked_access(k):
    load, store = k.pick(
        [("maskedload", "maskedstore"), ("expandload", "compressstore"), ("gather", "scatter")]
    )
    m, count = k.array((2, 12)), k.pick([1, 5, 8])
    v, mask, offsets = k.array(count), k.array(count, bool), np.arange(count, dtype=np.int32)
    if load == "gather":
        offsets = k.rng.permutation(12)[:count].astype(np.int32) - 3
    elif load == "expandload":
        offsets = np.cumsum(mask) - 1
    loaded, after = np.where(mask, m[1, 3 + offsets], v), m.copy()
    after[1, 3 + offsets[mask]] = v[mask]
    k.expected[len(k.arguments)] = after
    memref, type = k.memory(m, k.pick([False, True]))
    place = f"{memref}[{k.indices([1, 3])}]"
    if load == "gather":
        place, type = f"{place}[{k.input(offsets)}]", f"{type}, {vector(offsets)}"
    operands = f"{place}, {k.input(mask)}, {k.input(v)} : {type}, {vector(mask)}, {vector(v)}"
    k.output(f"vector.{load} {operands} into {vector(v)}", loaded)
    k.lines.append(f"vector.{store} {operands}")


GENERATORS = {
    broadcast: 3, contract: 8, elements: 2, extract_and_insert: 6, interleave: 2, masked_access: 6,
    masks: 3, multi_reduction: 8, outer_product: 4, reduction: 10, scan: 3, shuffle: 3, slices: 3,
    transfer: 20, transpose: 2,
}  # fmt: skip


def random_kernel(seed, generators=GENERATORS):
    kernels = {}
    for generate, count in generators.items():
        for number in range(count):
            k = kernels[f"{generate.__name__}_{number}"] = Kernel(
                np.random.default_rng([seed, number, count])
            )
            generate(k)
    return kernels


def test_random_kernels_give_numpys_values():
    kernels = random_kernel(0)
    check(kernels, rt.compile(source(kernels)))


@pytest.mark.parametrize("options", [{"cpu": "x86-64"}, {"checked": True}], ids=str)
def test_memory_ops_do_so_under_other_options(options):
    kernels = random_kernel(1, {transfer: 10, masked_access: 4})
    check(kernels, rt.compile(source(kernels), **options))


def test_upstream_gives_the_same_values(tmp_path):
    kernels = {name: k for name, k in random_kernel(0).items() if k.runs_upstream}
    check(kernels, upstream.functions(source(kernels), tmp_path))
