/* Calls row_sums.mlir from C, with no Python at run time:
 *
 *   rt-types header examples/row_sums.mlir -o row_sums.h
 *   rt-types build examples/row_sums.mlir -o row_sums.o
 *   cc -I. examples/call_from_c.c row_sums.o -o call_from_c
 */
#include <stdio.h>
#include <stdlib.h>

#include "row_sums.h"

int main(void) {
  double matrix[2][3] = {{1, 2, 3}, {10, 20, 30}};

  /* The transpose, as a view. Strides count elements. */
  rt_memref_2d_f64 transposed = {
      .allocated = &matrix[0][0],
      .aligned = &matrix[0][0],
      .offset = 0,
      .sizes = {3, 2},
      .strides = {1, 3},
  };
  rt_memref_1d_f64 sums;
  _mlir_ciface_row_sums(&sums, &transposed);

  for (int64_t i = 0; i < sums.sizes[0]; i++)
    printf("%g\n", sums.aligned[sums.offset + i * sums.strides[0]]);
  free(sums.allocated);
  return 0;
}
