"""The copier: native code that plans and performs any relayout at run time, for any sizes.

Python and the lowering describe a copy with `encoding`, which writes the structs of `structs`.
The other modules are native code. From the entry points down:

    strided       copies between two descriptors, which may overlap
    plans         copies between any two layouts, directly or through a staging buffer
    partitioning  splits each copy phase of a plan into jobs
    jobs          splits a job among threads, and into boxes in which both sides are strided
    blocking      copies a box in blocks that fit the cache
    permuting     reorders one block in registers, in most cases by `transposing`
    nontemporal   writes whole cache lines of a large target with non-temporal stores
    prefetching   prefetches the next block
    runs          copies, packs and unpacks contiguous elements
    boxes         holds the state that these share
    simd          holds the vector code, and all that depends on the CPU
"""
