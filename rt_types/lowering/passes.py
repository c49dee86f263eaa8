"""The passes, in their order. Each is imported when it is first needed."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from rt_types.locking import LOCK

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


class Pass(NamedTuple):
    name: str
    path: str
    """The module and the name of its class, relative to this package."""
    only_for: str = ""
    """Dialects, ops or attributes. If any are given, it is only for modules that use one of them."""
    option: str = ""
    """If one is given, a pipeline has the pass only if that option is set."""

    def load(self) -> "type[ModulePass]":
        module, _, name = self.path.rpartition(".")
        with LOCK:
            kind: type[ModulePass] = getattr(import_module(f"{__package__}.{module}"), name)
        return kind


FLATTENING_PASSES = (
    Pass("rt-flatten-module", "frontend.flatten.FlattenModule"),
    Pass("rt-convert-types", "frontend.type_conversion.ConvertTypes"),
)
LEGALIZING_PASSES = (
    Pass("rt-lower-ml-program", "frontend.ml_program.LowerMlProgram", "ml_program"),
    Pass("rt-legalize", "frontend.legalize.lower.Legalize"),
    Pass("rt-convert-custom-calls", "calls.custom_calls.ConvertCustomCalls"),
)
LOOP_PASSES = (
    Pass("rt-link-custom-calls", "calls.custom_calls.LinkCustomCalls", "rt"),
    Pass("rt-outline-tasks", "tasks.outlining.OutlineTasks", "async"),
    Pass("rt-lower-affine", "frontend.affine.LowerAffine", "affine"),
    Pass("rt-lower-parallel", "frontend.parallel.LowerParallel", "scf.forall scf.parallel"),
    Pass("rt-lower-dma", "frontend.dma.LowerDma", "memref.dma_start memref.dma_wait"),
    Pass("rt-lower-outputs", "frontend.outputs.LowerOutputs", "rt"),
    Pass("rt-lower-index", "frontend.index.LowerIndex", "index ub"),
    Pass("rt-outline-repeats", "tensor.outline_repeats.OutlineRepeats", "tensor"),
    Pass("rt-assign-layouts", "tensor.assignment.assign_layouts.AssignLayouts", "tensor"),
    Pass("rt-inline-calls", "tensor.inline_calls.InlineCalls", "tensor"),
    Pass("rt-fuse-tensors", "tensor.fusion.fuse_tensors.FuseTensors", "tensor"),
    Pass("rt-bufferize", "tensor.bufferization.bufferize.BufferizeTensors", "bufferization tensor"),
    Pass("rt-define-lapack", "lapack.define.DefineLapack", "rt.lapack"),
    Pass("rt-lower-linalg", "linalg.lower.LowerLinalg", "linalg"),
    Pass("rt-lower-vectors", "vector.lower.LowerVectors", "vector"),
    Pass("rt-allow-fastmath", "math.fastmath.AllowFastMath", option="fastmath"),
    Pass("rt-lower-complex", "math.complex.LowerComplex", "complex"),
)

STRUCTURE_PASSES = (*FLATTENING_PASSES, *LEGALIZING_PASSES, *LOOP_PASSES)
"""From what people write to loops over memrefs, which is what the analyses read."""

DESCRIPTOR_PASSES = (
    Pass("rt-check-division", "math.division.CheckDivision"),
    Pass("rt-split-functions", "splitting.SplitFunctions"),
    Pass("rt-optimize-loops", "loops.optimize.OptimizeLoops"),
    Pass("rt-lower-memrefs", "memref.lower.LowerMemRefs"),
    Pass("rt-emulate-floats", "math.small_floats.EmulateFloats"),
    Pass("rt-wrap-declarations", "calls.declarations.WrapDeclarations"),
    Pass("rt-lower-control-flow", "control_flow.LowerControlFlow"),
    Pass("rt-thread-context", "calls.context.ThreadContext"),
    Pass("rt-lower-tasks", "tasks.lowering.LowerTasks", "async"),
    Pass("rt-lower-signatures", "calls.signatures.LowerSignatures"),
    Pass("rt-check-lowered", "legality.CheckLowered"),
)
"""From loops over memrefs to what the emitter takes."""

LIBRARY_PASSES = (
    Pass("rt-results-to-outs", "calls.out_params.ResultsToOuts", option="results_to_outs"),
    Pass("rt-guard-exports", "calls.status.GuardExports", option="convention"),
    *DESCRIPTOR_PASSES[:-2],
    Pass("rt-add-exports", "calls.exports.AddExports"),
    *DESCRIPTOR_PASSES[-2:],
)
"""The same for code that others call. The JIT has entry points of its own, and needs no exports."""

ALL_PASSES = (*STRUCTURE_PASSES, *LIBRARY_PASSES)

PASSES = {each.name: each for each in (*ALL_PASSES, Pass("rt-lower", "pipeline.Lower"))}
