"""`rt-define-lapack`: each of JAX's LAPACK calls becomes a function that calls the Fortran routine.

It runs after bufferization, so layout assignment has seen an ordinary custom call. The function
checks the sizes, since a routine that is given wrong ones may end the process. It then allocates the
results and the workspace, and calls the routine for each matrix of the batch.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ComplexType,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    UnitAttr,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import signature_of
from rt_types.dialects.rt.constraints import is_laid_out_as
from rt_types.errors import CompileError
from rt_types.layout.xla.values import Layout
from rt_types.lowering.calls.sites import READ_ONLY
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, Condition, Extent, refuse
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.constants import number
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import new_function
from rt_types.lowering.ir.sizes import new_memref, size_of
from rt_types.lowering.ir.target_pass import TargetPass
from rt_types.lowering.lapack.routines import CALLS, INTEGER_ARRAYS, MARK, REAL_ARRAYS
from rt_types.lowering.math.reals import Real

_MAX_SIZE = 2**31 - 1
_SLOT_BYTES = 16
"""Room for any number that is passed by reference."""
_NOT_FINITE = -4
"""JAX's `info` for a matrix that it does not give to an iteration, which might never end."""
_ITERATIVE = ("gees", "geev", "gesdd", "gesvd")
_WORKSPACES = ("work", "rwork", "iwork")


class DefineLapack(TargetPass):
    name = "rt-define-lapack"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for declaration in [each for each in op.ops if MARK in each.attributes]:
            _Definition(op, declaration, self.machine_for(op)).emit()


class _Array(NamedTuple):
    memref: SSAValue
    sizes: Sequence[Extent]
    """Without those of the batch."""


class _Definition:
    def __init__(self, module: ModuleOp, function: Operation, target: Target) -> None:
        self.module, self.function, self.target = module, function, target
        self.attributes: Mapping[str, Attribute] = reading.get(function, MARK, DictionaryAttr).data
        self.name = reading.text(function, "sym_name").rstrip(".")
        self.call = CALLS[self.name]
        self.parameters = self.call.routine.parameters.split()
        self.real = f32 if self.call.symbol[0] in "sc" else f64
        self.element = ComplexType(self.real) if self.call.symbol[0] in "cz" else self.real
        self.b = Builder(function)
        self.sizes: dict[str, Extent] = {}
        self.batch: list[Extent] = []
        self.arrays: dict[str, _Array] = {}
        self.temporaries: list[SSAValue] = []

    def emit(self) -> None:
        b, signature = self.b, signature_of(self.function)
        operands, results = (part.split() for part in self.call.routine[:2])
        if (len(signature.inputs), len(signature.outputs)) != (len(operands), len(results)):
            raise self._refusal(
                f"has {len(operands)} operands and {len(results)} results, "
                f"not {len(signature.inputs)} and {len(signature.outputs)}"
            )
        self.function.attributes = {}
        self.function.regions[0].add_block(body := Block(arg_types=signature.inputs))
        b.move_to(body)
        self._read_operands(dict(each.split(":") for each in operands), body.args)
        self._derive_sizes()
        returned = [
            self._result(i, entry, type)
            for i, (entry, type) in enumerate(zip(results, signature.outputs, strict=True))
        ]
        if self.call.family in ("geev", "ormqr"):  # These write it, if only for a while.
            given = self.arrays["a"]
            copy = self._allocate(given.memref.type, [*self.batch, *given.sizes])
            b.op("memref.copy", [given.memref, copy])
            self.arrays["a"] = given._replace(memref=copy)
            self.temporaries.append(copy)
        self._call_on_batch()
        for memref in self.temporaries:
            b.op("memref.dealloc", [memref])
        b.op("func.return", returned)

    def _refusal(self, reason: str) -> CompileError:
        remedy = "call it as JAX 0.10 does, or give it a handler in custom_calls"
        return refuse(self.function, f"the custom call '{self.name}' {reason}", remedy)

    def _require(self, condition: Condition, what: str, *sides: Extent) -> None:
        parts = [what, ", but has ", *(part for side in sides for part in (side, " and "))][:-1]
        if condition is False and all(isinstance(part, str | int) for part in parts):
            raise self._refusal("".join(map(str, ["needs ", *parts])))
        self.b.check(condition, f"the custom call '{self.name}' needs ", *parts)

    def _order(self, what: str, low: Extent, high: Extent) -> None:
        self._require(self.b.compare(low, "sle", high), what, low, high)

    def _equate(self, what: str, found: Extent, wanted: Extent) -> None:
        self._require(self.b.compare(found, "eq", wanted), f"equal sizes {what}", found, wanted)

    def _element_of(self, name: str) -> Attribute:
        if name in ("vl", "vr"):
            return ComplexType(self.real)
        return i32 if name in INTEGER_ARRAYS else self.real if name in REAL_ARRAYS else self.element

    def _checked_shape(self, what: str, name: str, type: Attribute, rank: int) -> Sequence[int]:
        """`rank` leaves out the batch."""
        element, order = self._element_of(name), list(reversed(range(len(self.batch) + rank)))
        if rank == 2:
            order[:2] = order[1], order[0]
        if not (
            isinstance(type, MemRefType)
            and (type.element_type, type.get_num_dims()) == (element, len(order))
            and is_laid_out_as(type, Layout(order))
        ):
            raise self._refusal(
                f"needs {what} to have {element}, rank {len(order)} and the layout {Layout(order)}, "
                f"but it is held as {type}"
            )
        return type.get_shape()

    def _read_operands(self, operands: Mapping[str, str], values: Sequence[SSAValue]) -> None:
        def sizes_of(value: SSAValue) -> list[Extent]:
            shape = enumerate(value.type.get_shape() if isinstance(value.type, MemRefType) else ())
            return [size_of(self.b, value, i) if n == DYNAMIC_INDEX else n for i, n in shape]

        self.batch = sizes_of(values[0])[: -len(next(iter(operands.values())))]
        for i, ((name, letters), value) in enumerate(zip(operands.items(), values, strict=True)):
            self._checked_shape(f"operand {i}", name, value.type, len(letters))
            sizes = sizes_of(value)
            own = sizes[len(self.batch) :]
            bound = [self.sizes.setdefault(x, size) for x, size in zip(letters, own, strict=True)]
            for axis, pair in enumerate(zip(sizes, [*self.batch, *bound], strict=True)):
                self._equate(f"on axis {axis} of operand {i}", *pair)
            self.arrays[name] = _Array(value, bound)

    def _derive_sizes(self) -> None:
        b, sizes, family = self.b, self.sizes, self.call.family
        m, n = sizes.setdefault("m", sizes["n"]), sizes["n"]
        k = sizes["k"] = b.select(b.compare(m, "slt", n), m, n)
        sizes["e"] = self._at_least_one(n) - 1
        if family in ("gesdd", "gesvd"):
            sizes["x"], sizes["y"] = (m, n) if self._letter("mode") == "A" else (k, k)
        elif family in ("ormqr", "trsm"):
            is_left = self._letter(self.parameters[0]) == "L"
            self._equate("of the matrix and of what it applies to", sizes["q"], m if is_left else n)
        if family == "orgqr":
            self._order("no more columns than rows", n, m)
        if "r" in sizes:
            for size in self.arrays["a"].sizes:
                self._order("no more reflectors than rows or columns", sizes["r"], size)
        if family == "gehrd":
            low, high = (self._number(name) for name in ("low", "high"))
            self._equate("of low and the first row", low, 1)
            self._equate("of high and the last row", high, n)
            sizes |= {"low": low, "high": high}

    def _at_least_one(self, size: Extent) -> Extent:
        return self.b.select(self.b.compare(size, "slt", 1), 1, size)

    def _number(self, name: str) -> int:
        if not isinstance(attribute := self.attributes.get(name), IntegerAttr):
            raise self._refusal(f"needs the integer attribute '{name}'")
        return attribute.value.data

    def _letter(self, name: str) -> str:
        code, letters = self._number(name), self.call.letters(name)
        if getattr(self.attributes[name], "type", None) == i1 and len(letters) == 2:
            return letters[bool(code)]
        if code not in map(ord, letters):
            raise self._refusal(f"needs '{name}' to be the code of one of {letters}, not {code}")
        return chr(code)

    def _allocate(self, type: Attribute, sizes: Sequence[Extent]) -> SSAValue:
        assert isinstance(type, MemRefType)
        pairs = zip(type.get_shape(), sizes, strict=True)
        dynamic = [self.b.index(size) for stated, size in pairs if stated == DYNAMIC_INDEX]
        return new_memref(self.b, type, dynamic).results[0]

    def _result(self, position: int, entry: str, type: Attribute) -> SSAValue:
        name, _, letters = entry.partition(":")
        operand = self.arrays.get(name)
        sizes = operand.sizes if operand else [self.sizes[letter] for letter in letters]
        shape = self._checked_shape(f"result {position}", name, type, len(sizes))
        is_unused = name in ("u", "vt") and self._letter("mode") == "N"
        for axis, (stated, size) in enumerate(zip(shape, [*self.batch, *sizes], strict=True)):
            if stated != DYNAMIC_INDEX and not is_unused:
                self._equate(f"on axis {axis} of result {position}", stated, size)
        memref = self._allocate(type, [*self.batch, *sizes])
        if operand:
            self.b.op("memref.copy", [operand.memref, memref])
        self.arrays[name] = _Array(memref, [1, 0] if is_unused else sizes)
        return memref

    def _address(self, memref: SSAValue) -> SSAValue:
        op = self.b.op("memref.extract_aligned_pointer_as_index", [memref], [INDEX])
        op.attributes[READ_ONLY] = UnitAttr()  # Only what this function allocates is written.
        return self.b.value("llvm.inttoptr", [self.b.integer(op.results[0])], POINTER)

    def _scratch(self, element: Attribute, count: Extent) -> SSAValue:
        self.temporaries.append(self._allocate(MemRefType(element, [DYNAMIC_INDEX]), [count]))
        return self._address(self.temporaries[-1])

    def _reference(self, *values: SSAValue) -> SSAValue:
        """The address of some numbers, in order."""
        slot = llvm_ops.stack_slot(self.b, _SLOT_BYTES, _SLOT_BYTES)
        for i, value in enumerate(values):
            llvm_ops.store(self.b, value, llvm_ops.advance(self.b, slot, i, value.type), 1)
        return slot

    def _size(self, size: Extent) -> SSAValue:
        if size != -1:
            self._order("sizes that fit LAPACK's 32 bits", size, _MAX_SIZE)
        return self._reference(self.b.integer(size, i32))

    def _by_reference(self, name: str) -> SSAValue:
        """A parameter that is no array. Each workspace has one element, for its size."""
        if self.call.letters(name):  # The targets are all little-endian.
            return self._size(ord(self._letter(name)))
        if name in self.sizes:
            return self._size(self.sizes[name])
        if name.startswith("ld"):
            return self._size(self._at_least_one(self.arrays[name[2:]].sizes[0]))
        if name == "alpha":
            return self._reference(number(self.b, 1, self.real), number(self.b, 0, self.real))
        return self._size(-1)

    def _call_on_batch(self) -> None:
        b, sizes = self.b, self.sizes
        passed = {
            name: self._address(self.arrays[name].memref)
            if name in self.arrays
            else self._by_reference(name)
            for name in dict.fromkeys(self.parameters)
        }
        if "lwork" in passed:
            self._call_routine(passed)  # With -1 for their sizes, it asks what the workspaces need.
        for name in filter(passed.__contains__, _WORKSPACES):
            count = self._workspace_size(name, passed)
            if f"l{name}" in passed:
                passed[f"l{name}"] = self._size(count)
            passed[name] = self._scratch(self._element_of(name), count)
        packed = {
            name: self._scratch(self.real, sizes["n"] * sizes["n"])
            for name, side in (("vl", "compute_left"), ("vr", "compute_right"))
            if name in passed and "wi" in passed and self._letter(side) == "V"
        }
        with b.loop(math.prod(self.batch)) as position:
            for name, array in self.arrays.items():
                # JAX pads the subdiagonal at its start.
                start = position * math.prod(array.sizes) + int(name == "dl")
                element = llvm_ops.lowered_type(self._element_of(name), self.target)
                passed[name] = llvm_ops.advance(b, passed[name], start, element)

            def compute() -> None:
                self._call_routine(passed | packed)
                for name, source in packed.items():
                    self._unpack_eigenvectors(source, passed["wi"], passed[name])

            either(
                b,
                self.call.family not in _ITERATIVE or self._is_finite(passed["a"]),
                compute,
                lambda: llvm_ops.store(b, b.integer(_NOT_FINITE, i32), passed["info"], 4),
            )

    def _workspace_size(self, name: str, passed: Mapping[str, SSAValue]) -> Extent:
        b, (m, n, k) = self.b, (self.sizes[letter] for letter in "mnk")
        if f"l{name}" not in passed:  # The most that any routine's documentation asks for.
            is_svd = (name, self.call.family) == ("rwork", "gesdd")
            has_vectors = is_svd and self.arrays["u"].sizes[1]
            return 8 * n + 1 + (k * (5 * k + 2 * (m + n)) if has_vectors else 0)
        if name == "iwork":
            size = llvm_ops.load(b, passed[name], i32, 4)
        else:  # An older LAPACK may round the size down to fit an f32.
            size = b.value("arith.fptosi", [(self._load(passed[name], 0) * 1.000001).value], i64)
        return self._at_least_one(b.extent(b.integer(size, INDEX)))

    def _call_routine(self, passed: Mapping[str, SSAValue]) -> None:
        """Fortran also takes the length of each string."""
        b, symbol = self.b, self.call.symbol
        operands = [passed[name] for name in self.parameters]
        operands += [b.constant(1) for name in self.parameters if self.call.letters(name)]
        type = FunctionType.from_lists([value.type for value in operands], [])
        if (other := symbols_of(self.module).get(symbol)) is None:
            declaration = new_function(symbol, type, Region())
            declaration.location = self.function.location
            self.module.body.block.add_op(declaration)
        elif other.properties.get("function_type") != type:
            raise self._refusal(
                f"needs the symbol {symbol}, which the module has with another type"
            )
        b.call(symbol, operands, [])

    def _load(self, address: SSAValue, position: Extent) -> Real:
        address = llvm_ops.advance(self.b, address, position, self.real)
        return Real(llvm_ops.load(self.b, address, self.real, 4), self.b)

    def _is_finite(self, matrix: SSAValue) -> Condition:
        b, parts = self.b, 1 + isinstance(self.element, ComplexType)
        with b.fold(self.sizes["m"] * self.sizes["n"] * parts, 0) as (i, so_far, carry):
            count = carry(so_far + b.select(self._load(matrix, i).is_finite().value, 0, 1))
        return b.compare(count, "eq", 0)

    def _unpack_eigenvectors(self, source: SSAValue, wi: SSAValue, target: SSAValue) -> None:
        """A conjugate pair has its real part in one column, and its imaginary part in the next."""
        b, n = self.b, self.sizes["n"]
        with b.loop(n) as j:
            part = self._load(wi, j)
            is_second = b.all(part.compare("olt", 0).value, b.compare(j, "sgt", 0))
            is_first = b.all(part.compare("ogt", 0).value, b.compare(j + 1, "slt", n))
            columns = b.select(is_second, j - 1, j), b.select(is_first, j + 1, j)
            with b.loop(n) as i:
                re, im = (self._load(source, column * n + i) for column in columns)
                im = im.unless(part.compare("olt", 0), -im).unless(part.equals(0), 0)
                for offset, value in enumerate((re, im)):
                    address = llvm_ops.advance(b, target, 2 * (j * n + i) + offset, self.real)
                    llvm_ops.store(b, value.value, address, 4)
