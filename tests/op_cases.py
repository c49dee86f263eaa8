"""Each op that computes, at each element type, and a module that holds many of them."""

from typing import NamedTuple

from rt_types.dialects.memref.atomics import ATOMIC_KINDS
from rt_types.elements import ELEMENTS, Kind, find_element

INTEGERS = ["i1", "i4", "i8", "i16", "i24", "i32", "i64", "i100", "i128", "i256", "index"]
FLOATS = [name for name, element in ELEMENTS.items() if element.kind is Kind.FLOAT]
TYPES = [*INTEGERS, *FLOATS, "complex<f32>", "complex<f64>"]

FORMS = {"scalar": None, "loop": None, "vector1": 1, "vector3": 3, "vector16": 16}
"""The number of lanes in each form. LLVM vectorises the loop if it can."""


class Case(NamedTuple):
    """`body` turns %a, %b and %c into %r and %s. It may use `%memory`, of the first input's type."""

    body: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def bits(type):
    return find_element(type).bits


def shaped(type, lanes):
    return f"vector<{lanes}x{type}>" if lanes else type


def _alike(names, arity, type, result=None, after=""):
    operands = ", ".join(["%a", "%b", "%c"][:arity])
    for name in names:
        yield Case(f"%r = {name} {operands} {after} : {type}", (type,) * arity, (result or type,))


def _named(dialect, names):
    return [f"{dialect}.{name}" for name in names.split()]


def _cast(name, source, result, lanes, mode=""):
    source, result = shaped(source, lanes), shaped(result, lanes)
    return Case(f"%r = {name} %a {mode} : {source} to {result}", (source,), (result,))


def _integer_cases(type, lanes):
    t, truth = shaped(type, lanes), shaped("i1", lanes)
    binary = """addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi maxsi
        minui maxui ceildivsi ceildivui floordivsi"""
    yield from _alike([*_named("arith", binary), "math.ipowi"], 2, t)
    yield from _alike(_named("math", "absi ctlz cttz ctpop"), 1, t)
    yield from _alike([f"arith.cmpi {p}," for p in ("eq", "slt", "uge")], 2, t, truth)
    yield Case(f"%r, %s = arith.addui_extended %a, %b : {t}, {truth}", (t, t), (t, truth))
    for name in "mulsi", "mului":
        yield Case(f"%r, %s = arith.{name}_extended %a, %b : {t}", (t, t), (t, t))
    for other in INTEGERS:
        if (type == "index") != (other == "index"):
            names = "index_cast index_castui"
        else:
            names = "extsi extui" if bits(type) < bits(other) else "trunci" * (type != other)
        yield from (_cast(name, type, other, lanes) for name in _named("arith", names))
    if type == "index" and not lanes:
        names = """add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu
            shl shrs shru and or xor"""
        yield from (Case(f"%r = {op} %a, %b", (t, t), (t,)) for op in _named("index", names))
        yield Case("%r = index.cmp ult(%a, %b)", (t, t), ("i1",))
        for name in "index.casts", "index.castu":
            for other in INTEGERS[:-1]:
                yield from (_cast(name, t, other, None), _cast(name, other, t, None))


def _float_cases(type, lanes):
    t, truth, scale = (shaped(name, lanes) for name in (type, "i1", "f8E8M0FNU"))
    binary = "addf subf mulf divf remf minimumf maximumf minnumf maxnumf"
    unary = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
        log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
    yield from _alike([*_named("arith", binary), *_named("math", "atan2 copysign powf")], 2, t)
    yield from _alike(_named("arith", binary), 2, t, after="fastmath<fast>")
    yield from _alike(["arith.negf", *_named("math", unary)], 1, t)
    yield from _alike(["math.fma"], 3, t)
    yield from _alike(_named("math", "isnan isinf isfinite isnormal"), 1, t, truth)
    yield from _alike([f"arith.cmpf {p}," for p in ("oeq", "one", "ult", "uno")], 2, t, truth)
    yield Case(f"%r, %s = math.sincos %a : {t}", (t,), (t, t))
    yield Case(f"%r = math.clampf %a to [%b, %c] : {t}", (t, t, t), (t,))
    yield _cast("arith.bitcast", type, f"i{bits(type)}", lanes)
    yield _cast("arith.bitcast", f"i{bits(type)}", type, lanes)
    for other in INTEGERS[:-1]:
        n = shaped(other, lanes)
        yield Case(f"%r = math.fpowi %a, %b : {t}, {n}", (t, n), (t,))
        for sign in "su":
            yield _cast(f"arith.{sign}itofp", other, type, lanes)
            yield _cast(f"arith.fpto{sign}i", type, other, lanes)
    for other in (name for name in FLOATS if bits(name) > bits(type)):
        wide = shaped(other, lanes)
        yield _cast("arith.extf", type, other, lanes)
        yield from (_cast("arith.truncf", other, type, lanes, mode) for mode in ("", "upward"))
        for name, source, result in ("extf", t, wide), ("truncf", wide, t):
            body = f"%r = arith.scaling_{name} %a, %b : {source}, {scale} to {result}"
            yield Case(body, (source, scale), (result,))


def _intrinsic_cases(type, lanes):
    """The ops of `llvm.intr` that reach LLVM as they are, at the types that are not refused."""
    t, truth = shaped(type, lanes), shaped("i1", lanes)

    def case(name, inputs, *outputs, properties=""):
        operands = ", ".join(["%a", "%b", "%c"][: len(inputs)])
        call = f'"llvm.intr.{name}"({operands}) {properties} : ({", ".join(inputs)})'
        if len(outputs) == 1:
            return Case(f"%r = {call} -> {outputs[0]}", inputs, outputs)
        pair = f"!llvm.struct<({', '.join(outputs)})>"
        parts = (f"%{v} = llvm.extractvalue %p[{n}] : {pair}" for n, v in enumerate("rs"))
        return Case("\n".join([f"%p = {call} -> {pair}", *parts]), inputs, outputs)

    if type in ("f32", "f64"):
        yield case("is.fpclass", (t,), truth, properties="<{bit = 150 : i32}>")
        if not lanes:
            yield from (case("exp10", (t,), t), case("frexp", (t,), t, "i32"))
            yield case("ldexp", (t, "i32"), t)
    elif type in INTEGERS[:-1] and bits(type) <= 64:
        yield from (
            case(name, (t,), t) for name in ["bitreverse", "bswap"][: 2 - bool(bits(type) % 16)]
        )
        yield from (case(name, (t, t, t), t) for name in ("fshl", "fshr"))
        for sign in "su":
            yield case(f"{sign}cmp", (t, t), shaped("i8", lanes))
            yield from (case(f"{sign}{op}.sat", (t, t), t) for op in ("add", "sub", "shl"))
            for op in "add", "sub", "mul":
                yield case(f"{sign}{op}.with.overflow", (t, t), t, truth)


def _complex_cases(type):
    part = type[8:-1]
    unary = "conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh"
    yield from _alike(_named("complex", unary), 1, type)
    yield from _alike(_named("complex", "abs angle im re"), 1, type, part)
    yield from _alike(_named("complex", "add atan2 div mul pow sub"), 2, type)
    yield from _alike(_named("complex", "eq neq"), 2, type, "i1")
    yield Case(f"%r = complex.create %a, %b : {type}", (part, part), (type,))
    yield Case(f"%r = complex.powi %a, %b : {type}, i32", (type, "i32"), (type,))
    yield _cast("complex.bitcast", type, f"i{bits(type)}", None)


def _vector_cases(type, lanes):
    t, mask, indices = (shaped(name, lanes) for name in (type, "i1", "i32"))
    memory, backwards = f"memref<?x{type}>", list(range(2 * lanes))[::-2]
    yield Case(f"%r = vector.broadcast %a : {type} to {t}", (type,), (t,))
    yield Case(f"%r = vector.extract %a[%b] : {type} from {t}", (t, "index"), (type,))
    yield Case(f"%r = vector.insert %b, %a[%c] : {type} into {t}", (t, type, "index"), (t,))
    yield Case(f"%r = vector.shuffle %a, %b {backwards} : {t}, {t}", (t, t), (t,))
    twice = shaped(type, 2 * lanes)
    yield Case(f"%r = vector.interleave %a, %b : {t} -> {twice}", (t, t), (twice,))
    yield Case(f"%r, %s = vector.deinterleave %a : {twice} -> {t}", (twice,), (t, t))
    if type != "index":
        yield _cast("vector.bitcast", t, shaped(f"i{bits(type)}", lanes), None)
    for load, store in ("maskedload", "maskedstore"), ("expandload", "compressstore"):
        access = f"%memory[%n], %b, %a : {memory}, {mask}, {t}"
        yield Case(f"%r = vector.{load} {access} into {t}", (t, mask), (t,))
        yield Case(f"vector.{store} {access}", (t, mask), ())
    access = f"%memory[%n] [%c], %b, %a : {memory}, {indices}, {mask}, {t}"
    yield Case(f"%r = vector.gather {access} into {t}", (t, mask, indices), (t,))
    yield Case(f"vector.scatter {access}", (t, mask, indices), ())
    yield Case(f"%r = vector.transfer_read %memory[%n], %a : {memory}, {t}", (type,), (t,))
    yield Case(f"vector.transfer_write %a, %memory[%n] : {t}, {memory}", (t,), ())
    if type in FLOATS and bits(type) <= 8:
        return
    if type in FLOATS:
        yield from _alike(["vector.fma"], 3, t)
    yield Case(f"%r = vector.outerproduct %a, %b, %c : {t}, {type}", (t, type, t), (t,))
    kinds = "minnumf maxnumf minimumf maximumf" if type in FLOATS else "minsi maxsi minui maxui"
    for kind in ["add", "mul", *kinds.split(), *["and", "or", "xor"] * (type in INTEGERS)]:
        for flags in ["", *["fastmath<fast>"] * (type in FLOATS)]:
            body = f"%r = vector.reduction <{kind}>, %a, %b {flags} : {t} into {type}"
            yield Case(body, (t, type), (type,))
        masked = f"{{ vector.reduction <{kind}>, %a : {t} into {type} }} : {mask} -> {type}"
        yield Case(f"%r = vector.mask %b {masked}", (t, mask), (type,))


def _atomic_cases(type):
    for kind in ATOMIC_KINDS:
        if kind == "assign" or kind.endswith("f") == (type in FLOATS):
            access = f"%memory[%n] : ({type}, memref<?x{type}>) -> {type}"
            yield Case(f"%r = memref.atomic_rmw {kind} %a, {access}", (type,), (type,))


def _reduction_loops(type):
    """A value that is carried around a loop, which LLVM may turn into a vector reduction."""
    names = "addi muli minsi maxui xori"
    if type in FLOATS:
        names = "addf mulf minimumf maximumf minnumf maxnumf"
    for name in _named("arith", names):
        for flags in ["", *["fastmath<fast>"] * (type in FLOATS)]:
            body = f"""%r = scf.for %j = %c0 to %n step %c1 iter_args(%t = %a) -> {type} {{
              %x = memref.load %memory[%j] : memref<?x{type}>
              %y = {name} %t, %x {flags} : {type}
              scf.yield %y : {type}
            }}"""
            yield Case(body, (type,), (type,))


def cases(type, form):
    lanes = FORMS[form]
    if type.startswith("complex"):
        return [] if lanes else list(_complex_cases(type))
    t, truth = shaped(type, lanes), shaped("i1", lanes)
    found = [*(_float_cases if type in FLOATS else _integer_cases)(type, lanes)]
    found.append(Case(f"%r = arith.select %c, %a, %b : {truth}, {t}", (t, t, truth), (t,)))
    found.append(Case(f"%r = func.call @echo(%a) : ({t}) -> {t}", (t,), (t,)))
    found += _intrinsic_cases(type, lanes)
    if lanes:
        found += _vector_cases(type, lanes)
    if form == "scalar":
        found += _reduction_loops(type)
        found += _atomic_cases(type) if bits(type) <= 64 and type != "index" else ()
    if lanes == 16:  # What is split into scalars anyway would only take longer than with 3 lanes.
        found = [case for case in found if all(map(_fits_a_lane, case.inputs + case.outputs))]
    return found


def _lane(type):
    return type[:-1].split("x", 1)[1] if type.startswith("vector") else type


def _fits_a_lane(type):
    lane = _lane(type)
    return bits(lane) > 8 if lane in FLOATS else bits(lane) <= 64


def module(batch, form):
    """One function, in which each case loads its operands and stores its results."""
    arguments, blocks, echoes = {}, [], ""

    def memory(role, type):
        lane = _lane(type)
        return arguments.setdefault((role, lane), f"%m{len(arguments)}"), f"memref<?x{lane}>"

    def access(role, type):
        name, memref = memory(role, type)
        is_vector = type.startswith("vector")
        return (
            "vector" if is_vector else "memref",
            f"{name}[%i] : {memref}" + f", {type}" * is_vector,
        )

    for number, case in enumerate(batch):
        lines = []
        for name, type in zip("abc", case.inputs, strict=False):
            lines.append("%{} = {}.load {}".format(name, *access(name, type)))
        lines.append(case.body.replace("%memory", memory("memory", case.inputs[0])[0]))
        for name, type in zip("rs", case.outputs, strict=False):
            lines.append("{1}.store %{0}, {2}".format(name, *access(name, type)))
        head = f"scf.execute_region {{ %i = arith.constant {32 * number} : index"
        if form == "loop":
            head = "scf.for %i = %c0 to %n step %c1 {"
        blocks += [head, *lines, "scf.yield }"]
        if "@echo" in case.body:
            type = case.inputs[0]
            echoes = f"func.func private @echo(%x: {type}) -> {type} attributes {{no_inline}} {{ return %x : {type} }}"
    parameters = "".join(f", {name}: memref<?x{type}>" for (_, type), name in arguments.items())
    start = ["%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index"]
    return "\n".join(
        [f"func.func @f(%n: index{parameters}) {{", *start, *blocks, "return }", echoes]
    )
