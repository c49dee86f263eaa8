// test_bindings.py has the libraries, and what this must print.
#include <cstdio>
#include <iostream>
#include <numeric>

#include "net.hpp"
#include "small.h"
#include "small.hpp"

using rt_types::View;

template <typename T> void put(const T &value) {
  if constexpr (std::is_arithmetic_v<T>) std::printf(" %.17g", static_cast<double>(value));
  else for (auto element : value.to_vector()) put(element);
}

template <typename... Values> void show(const char *name, const Values &...values) {
  std::printf("%s:", name);
  (put(values), ...);
  std::printf("\n");
}

template <typename Call> void fails(const char *name, Call call) {
  try {
    call();
  } catch (const rt_types::Error &error) {
    std::printf("%s: %s\n", name, error.what());
  }
}

int main() {
  std::vector<float> x(12);
  std::iota(x.begin(), x.end(), 0.0f);
  const auto [r0, r2, r3] = net::ranks({x.data(), {}}, {x, {2, 3}}, {x, {2, 3, 2}});
  show("ranks", r0(), r2, r3);
  const View<const float, 2> view(x, {4, 3}, {-1, 4}, 3);
  auto array = net::strided(view);
  const auto [rows, columns] = array.sizes();
  show("strided", View<float, 2>(array.data(), {rows, columns}, array.strides()));
  show("strided32", small::strided(view));
  array = net::strided(small::strided(array));
  show("chained", array);
  show("empty", net::strided({x, {0, 3}}).count() + net::nothing().count());
  show("offset", net::offset({x, {3}, {2}}));
  show("backwards", net::backwards(0));
  std::vector<float> y = x;
  net::fill({y, {3, 2}, {4, 2}}, 9);
  show("fill", View<float, 1>(y));
  const auto any = net::any_tensor(net::unranked({x, {2, 3, 2}}));
  show("unranked", any.rank(), any);
  show("unranked32", small::unranked(r3).rank(), small::unranked(any));

  std::vector<std::int32_t> slots(net::tiled_x0_layout.storage_bytes({3, 5}) / 4);
  for (std::size_t i = 0; i < 15; i++) slots[net::tiled_x0_layout.position({3, 5}, {i / 5, i % 5})] = int(i);
  auto tiled = net::tiled({slots, {3, 5}});
  for (std::size_t i = 0; i < slots.size(); i++) // The padding of a result is undefined.
    if (i && !slots[i]) tiled.slots(i) = 0;
  show("tiled", tiled.slots);
  const auto last = net::tiled_result0_layout.position(tiled.sizes, {2, 4});
  show("tiled32", small::tiled(tiled).slots(last));
  net::poke(tiled, 2, 4, 77);
  show("poke", tiled.slots(last));
  const std::uint8_t nibbles[] = {0x21, 0x0E};
  const auto packed = net::packed({nibbles, {3}});
  show("packed", net::nibble(packed, 2), packed.slots(0), packed.slots(1) & 15);

  const std::complex<float> z[] = {{0, -1}};
  const auto [number, numbers] = net::same_complexf32({1, 2.5}, z);
  show("scalars", std::get<0>(net::same_i1(true, {})), std::get<0>(net::same_i4(-3, {})),
       std::get<0>(net::same_ui8(200, {})), std::get<0>(net::same_i24(-5, {})),
       std::get<0>(net::same_i64(1LL << 40, {})), std::get<0>(net::same_f64(1.5, {})), number.imag(),
#ifdef __FLT16_MAX__
       numbers(0).imag(), static_cast<float>(std::get<0>(net::same_f16(static_cast<rt_f16>(1.5), {}))));
#else
       numbers(0).imag(), 1.5);
#endif
  const auto [pair, byte] = net::pair({7, {x}, {}}, -1);
  show("pair", std::get<0>(pair), std::get<0>(std::get<1>(pair)), byte);
  const auto [first, token, second, nested, flag, plain] = net::tasks(x, true, -3);
  show("tasks", first, second, nested, flag, plain);
  net::main({x.data() + 3, {1}}, y);
  show("globals", net::primes(), net::total()(), y[0]);
  show("names", net::class_(), net::match(), net::self(), net::def(), net::a_b_(), net::a_b(), net::EOF_(),
       net::Ok(), net::drop(), net::property(), net::_call(), net::load(), net::View(), net::x_9(),
       net::names(0, 0, 0, 0, 0, 0, 0, 9, 4));
  const auto [index, indices] = small::indices(-4, std::array{1, 2});
  show("indices32", index, indices);

  fails("bounds", [&] { net::at(x, 12); });
  fails("failed task", [&] { net::tasks(x, false, 0); });
  fails("static size", [&] { net::ranks(r0, {x, {3, 3}}, r3); });
  fails("stride", [&] { net::at({x, {3}, {2}}, 0); });
  fails("outside", [&] { net::strided({x, {4, 3}, {-1, 4}, 2}); });
  fails("too large", [&] { small::strided({x, {65536, 65536}, {0, 0}}); });
  fails("storage", [&] { net::tiled({slots, {5, 5}}); });
  fails("sparse tensor", [&] { net::any_tensor(view); });
  fails("overlap", [&] { net::main(y, y); });
}
