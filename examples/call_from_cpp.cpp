// Calls histogram.mlir from C++. docs/bindings.md has the commands.
#include <iostream>
#include <vector>

#include "stats.hpp"

int main() {
  const std::vector<std::int32_t> values{0, 2, 2, 1, 2};

  const auto counts = stats::histogram(values, 3); // It frees itself.
  for (std::size_t bin = 0; bin < counts.count(); bin++) std::cout << bin << ": " << counts(bin) << '\n';

  try {
    stats::histogram(values, 2);
  } catch (const rt_types::Error &error) {
    std::cout << "failed: " << error.what() << '\n';
  }
}
