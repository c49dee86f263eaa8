// Calls the library of build_jax_model.py, and needs neither Python nor JAX. docs/jax.md has the commands.
#include <cstdio>
#include <vector>

#include "model.hpp"

int main() {
  const std::vector<float> bits{0, 0, 0, 1, 1, 0, 1, 1};

  const auto probabilities = model::main({bits, {4, 2}});
  for (int row = 0; row < 4; row++) {
    std::printf("%.0f xor %.0f: %.2f\n", bits[2 * row], bits[2 * row + 1], probabilities(row, 1));
  }
}
