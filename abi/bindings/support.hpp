/* The bindings of all libraries share this part. Any change to it needs a new version number. */
#ifndef RT_TYPES_SUPPORT_V1
#define RT_TYPES_SUPPORT_V1

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace rt_types {
inline namespace v1 {

/* A refused argument, or the failure of a kernel. */
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/* The rank of an unranked memref. */
inline constexpr std::size_t any_rank = SIZE_MAX;

/* A `std::array` that refuses a list which is too short, and does not fill it with zeros. */
template <typename Number, std::size_t Rank> struct Axes : std::array<Number, Rank> {
  Axes() : std::array<Number, Rank>{} {}
  Axes(const std::array<Number, Rank> &numbers) : std::array<Number, Rank>(numbers) {}
  template <typename... Integers, typename = std::enable_if_t<(std::is_integral_v<Integers> && ...)>>
  Axes(Integers... numbers) : std::array<Number, Rank>{{static_cast<Number>(numbers)...}} {
    static_assert(sizeof...(Integers) == Rank, "give one number for each axis");
  }
};

template <typename Number, std::size_t Rank>
using PerAxis = std::conditional_t<Rank == any_rank, std::vector<Number>, Axes<Number, Rank>>;
template <std::size_t Rank> using Sizes = PerAxis<std::size_t, Rank>;
template <std::size_t Rank> using Strides = PerAxis<std::ptrdiff_t, Rank>;

namespace detail {

inline constexpr std::size_t most_elements = PTRDIFF_MAX;

template <typename Numbers> std::size_t count_of(const Numbers &sizes) {
  if (std::count(sizes.begin(), sizes.end(), 0u)) return 0;
  std::size_t count = 1;
  for (std::size_t size : sizes) {
    if (size > most_elements / count) throw Error("the number of elements overflows");
    count *= size;
  }
  return count;
}

template <std::size_t Rank> Strides<Rank> row_major(const Sizes<Rank> &sizes) {
  Strides<Rank> strides{};
  if constexpr (Rank == any_rank) strides.resize(sizes.size());
  std::size_t step = 1;
  for (std::size_t axis = sizes.size(); axis--; step *= sizes[axis])
    strides[axis] = static_cast<std::ptrdiff_t>(step);
  return strides;
}

/* How many elements of memory a view covers before its first element, and from that one on. */
struct Span {
  std::size_t before, after;
};

template <typename V> Span span_of(const V &view) {
  Span span{0, view.count() ? 1u : 0u};
  for (std::size_t axis = 0; span.after && axis < view.rank(); axis++) {
    const bool is_reversed = view.strides()[axis] < 0;
    const auto stride = static_cast<std::size_t>(view.strides()[axis]);
    const std::size_t step = is_reversed ? 0 - stride : stride, steps = view.sizes()[axis] - 1;
    if (step && steps > (most_elements - span.before - span.after) / step)
      throw Error("the strides overflow");
    (is_reversed ? span.before : span.after) += steps * step;
  }
  return span;
}

template <typename Container, typename T>
using IfHolds = std::enable_if_t<std::is_convertible_v<decltype(std::data(std::declval<Container &>())), T *>,
                                 decltype(std::size(std::declval<Container &>()))>;

} // namespace detail

/* Elements that something else owns. Strides count elements, and may be zero or negative.
   A `source` is a pointer, which is trusted, or a contiguous container, whose size is checked. */
template <typename T, std::size_t Rank> class View {
public:
  View() = default;

  /* A whole container, as one axis. */
  template <typename Container, typename = detail::IfHolds<Container, T>>
  View(Container &&source) : View(source, {std::size(source)}) {
    static_assert(Rank == 1 || Rank == any_rank, "give the sizes too, as in {container, {2, 3}}");
  }

  /* Row-major. */
  template <typename Source>
  View(Source &&source, const Sizes<Rank> &sizes) : View(source, sizes, detail::row_major<Rank>(sizes)) {}

  /* The first element is `source[offset]`. */
  template <typename Source>
  View(Source &&source, const Sizes<Rank> &sizes, const Strides<Rank> &strides, std::size_t offset = 0)
      : sizes_(sizes), strides_(strides) {
    if (sizes.size() != strides.size()) throw Error("each axis needs a size and a stride");
    if constexpr (std::is_pointer_v<std::remove_reference_t<Source>>) {
      data_ = source + offset;
    } else {
      const detail::Span span = detail::span_of(*this);
      const std::size_t size = std::size(source);
      if (offset < span.before || offset > size || span.after > size - offset)
        throw Error("the view reaches out of its " + std::to_string(size) + " elements");
      data_ = std::data(source) + offset;
    }
  }

  /* Adds `const`, or forgets the rank. */
  template <typename U, std::size_t Other,
            typename = std::enable_if_t<std::is_convertible_v<U *, T *> && (Other == Rank || Rank == any_rank)>>
  View(const View<U, Other> &other) : data_(other.data()) {
    if constexpr (Other == Rank) {
      sizes_ = other.sizes(), strides_ = other.strides();
    } else {
      sizes_.assign(other.sizes().begin(), other.sizes().end());
      strides_.assign(other.strides().begin(), other.strides().end());
    }
  }

  /* The first element. The others follow it only if the view `is_row_major`. */
  T *data() const { return data_; }
  std::size_t rank() const { return sizes_.size(); }
  const Sizes<Rank> &sizes() const { return sizes_; }
  const Strides<Rank> &strides() const { return strides_; }
  std::size_t count() const { return detail::count_of(sizes_); }

  bool is_row_major() const {
    const Strides<Rank> dense = detail::row_major<Rank>(sizes_);
    for (std::size_t axis = 0; axis < rank(); axis++)
      if (sizes_[axis] != 1 && strides_[axis] != dense[axis]) return !count();
    return true;
  }

  /* An element. Throws `std::out_of_range` for an index that has none. */
  template <typename... Index> T &operator()(Index... index) const {
    static_assert(Rank == any_rank || Rank == sizeof...(Index), "give an index for each axis");
    if (rank() != sizeof...(Index)) throw std::out_of_range("give an index for each axis");
    std::ptrdiff_t position = 0;
    std::size_t axis = 0;
    for (std::size_t i : std::initializer_list<std::size_t>{static_cast<std::size_t>(index)...}) {
      if (i >= sizes_[axis]) throw std::out_of_range("an index is out of bounds");
      position += static_cast<std::ptrdiff_t>(i) * strides_[axis++];
    }
    return data_[position];
  }

  /* The elements, in row-major order. */
  std::vector<std::remove_const_t<T>> to_vector() const {
    if (is_row_major()) return std::vector<std::remove_const_t<T>>(data_, data_ + count());
    std::vector<std::remove_const_t<T>> elements(count());
    for (std::size_t i = 0; i < elements.size(); i++) {
      std::ptrdiff_t position = 0;
      for (std::size_t axis = rank(), rest = i; axis--; rest /= sizes_[axis])
        position += static_cast<std::ptrdiff_t>(rest % sizes_[axis]) * strides_[axis];
      elements[i] = data_[position];
    }
    return elements;
  }

private:
  T *data_ = nullptr;
  Sizes<Rank> sizes_{};
  Strides<Rank> strides_{};
};

using Allocation = std::unique_ptr<void, void (*)(void *)>;

/* A result, which frees its memory. A `View` of it must not outlive it. */
template <typename T, std::size_t Rank> class Array : public View<T, Rank> {
public:
  Array() = default;
  Array(View<T, Rank> view, Allocation allocation)
      : View<T, Rank>(std::move(view)), allocation_(std::move(allocation)) {}
  Array(Array &&other) noexcept { *this = std::move(other); }
  Array &operator=(Array &&other) noexcept {
    View<T, Rank>::operator=(std::exchange<View<T, Rank>>(other, {}));
    allocation_ = std::move(other.allocation_);
    return *this;
  }

private:
  Allocation allocation_{nullptr, nullptr};
};

/* A tiled or packed array. `slots` is its whole storage, with the padding: a `View` or an `Array` of
   rank 1, which has bytes if the layout is packed. */
template <typename Slots, std::size_t Rank> struct Stored {
  Slots slots;
  Sizes<Rank> sizes;

  template <typename T> operator Stored<View<T, 1>, Rank>() const { return {slots, sizes}; }
};

/* A tiled or packed layout. */
template <std::size_t Rank> struct Layout {
  std::uint64_t slot_bits;
  std::uint64_t (*storage_bytes)(const Sizes<Rank> &sizes);
  /* The slot of an element. A packed one starts at bit `slot * slot_bits`, low bits first. */
  std::uint64_t (*position)(const Sizes<Rank> &sizes, const Sizes<Rank> &index);
};

namespace detail {

/* What an unranked memref points to: the sizes come first in `extents`, and then the strides. */
template <typename Index, std::size_t MostAxes> struct AnyDescriptor {
  void *allocated, *aligned;
  Index offset, extents[2 * MostAxes];
};

[[noreturn]] inline void refuse(const char *who, const std::string &reason) { throw Error(who + (" " + reason)); }

/* An address may lie outside the memory, where the arithmetic of pointers is undefined. */
template <typename T> std::uintptr_t address_of(const T *data, std::int64_t position) {
  return reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(position) * sizeof(T);
}

template <typename Index> Index narrow(const char *who, std::uint64_t number) {
  if (number > static_cast<std::uint64_t>(std::numeric_limits<Index>::max()))
    refuse(who, "is too large for a " + std::to_string(8 * sizeof(Index)) + "-bit index");
  return static_cast<Index>(number);
}

/* The library checks the static sizes and strides. `offset` is the type's, if that is static. */
template <typename Descriptor, typename T, std::size_t Rank>
Descriptor describe(const char *who, const View<T, Rank> &view, std::optional<std::int64_t> offset) {
  using Index = decltype(Descriptor::offset);
  const Span span = span_of(view);
  const auto before = static_cast<std::int64_t>(span.before), first = offset.value_or(before);
  narrow<Index>(who, view.count());
  narrow<Index>(who, static_cast<std::uint64_t>(first < 0 ? -first : first) + span.before + span.after);
  Descriptor descriptor{};
  descriptor.allocated = reinterpret_cast<decltype(descriptor.allocated)>(address_of(view.data(), -before));
  descriptor.aligned = reinterpret_cast<decltype(descriptor.aligned)>(address_of(view.data(), -first));
  descriptor.offset = static_cast<Index>(first);
  if constexpr (Rank != 0) {
    Index *sizes, *strides;
    if constexpr (Rank == any_rank) {
      if (2 * view.rank() > std::size(descriptor.extents)) refuse(who, "has too many axes");
      sizes = descriptor.extents, strides = sizes + view.rank();
    } else {
      sizes = descriptor.sizes, strides = descriptor.strides;
    }
    for (std::size_t axis = 0; axis < view.rank(); axis++) {
      sizes[axis] = narrow<Index>(who, view.sizes()[axis]);
      strides[axis] = static_cast<Index>(view.strides()[axis]); // It fits, or is never used.
    }
  }
  return descriptor;
}

template <typename Descriptor, typename T, std::size_t Rank>
Descriptor describe(const char *who, const Stored<View<T, 1>, Rank> &stored, const Layout<Rank> &layout) {
  const std::uint64_t count = count_of(stored.sizes), given = std::uint64_t{stored.slots.count()} * sizeof(T);
  // The first comparison keeps the formula from sizes that would overflow it.
  if (count && (count / 8 > given || layout.storage_bytes(stored.sizes) > given))
    refuse(who, "has " + std::to_string(given) + " bytes, which are too few for its sizes and its layout");
  if (!stored.slots.is_row_major()) refuse(who, "needs contiguous slots");
  if (count) narrow<decltype(Descriptor::offset)>(who, layout.storage_bytes(stored.sizes) * 8 / layout.slot_bits);
  return describe<Descriptor>(who, View<T, Rank>(stored.slots.data(), stored.sizes, {}), 0);
}

template <typename T> const View<T, any_rank> &dense(const char *who, const View<T, any_rank> &view) {
  if (!view.is_row_major()) refuse(who, "is a tensor, which must be row-major");
  return view;
}

/* The addresses that an argument covers. */
struct Region {
  template <typename T, std::size_t Rank> Region(const char *name, const View<T, Rank> &view) : who(name) {
    const Span span = span_of(view);
    begin = address_of(view.data(), -static_cast<std::int64_t>(span.before));
    end = address_of(view.data(), static_cast<std::int64_t>(span.after));
  }
  const char *who;
  std::uintptr_t begin, end;
};

inline void check_disjoint(std::initializer_list<Region> tensors, std::initializer_list<Region> written) {
  for (const Region &tensor : tensors)
    for (const Region &other : written)
      if (std::max(tensor.begin, other.begin) < std::min(tensor.end, other.end))
        refuse(tensor.who, std::string("is a tensor, and overlaps ") + other.who + ", which is written");
}

/* A scalar result. The high `SpareBits` of an integer may hold anything. */
template <typename T, unsigned SpareBits, typename Raw> T scalar(const Raw &raw) {
  std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> value;
  static_assert(sizeof value == sizeof raw);
  std::memcpy(static_cast<void *>(&value), &raw, sizeof raw);
  if constexpr (SpareBits != 0) {
    const auto high = static_cast<decltype(value)>(static_cast<std::uint64_t>(value) << SpareBits);
    return static_cast<T>(high >> SpareBits);
  } else {
    return value;
  }
}

struct AsyncFunctions {
  void *(*content)(void *);
  char *(*message)(void *);
  void (*drop)(void *);
};

/* One call. Every result gets its owner before a task's failure is thrown, so that none leaks. */
class Call {
public:
  explicit Call(void (*release)(void *)) : free_(release) {}
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call() {
    if (message) free_(message);
  }

  char *message = nullptr;

  void check(std::int32_t status) const {
    if (status) throw Error(message ? message : "the call failed, and there was no memory for its message");
  }

  template <typename Results> Results finish(Results results) const {
    check(has_failed_);
    return results;
  }

  /* Drops a handle, and gives what is `depth` handles deep in it; or zeros, after a failure. */
  template <typename Raw> Raw await(const AsyncFunctions &async, void *handle, int depth) {
    const Allocation outermost(handle, async.drop);
    for (Raw raw{};; depth--) {
      const void *content = async.content(handle);
      if (!content) {
        if (!std::exchange(has_failed_, true)) message = async.message(handle);
        return raw;
      }
      if (depth == 1) {
        if constexpr (!std::is_empty_v<Raw>) std::memcpy(&raw, content, sizeof raw);
        return raw;
      }
      std::memcpy(&handle, content, sizeof handle);
    }
  }

  template <typename T, std::size_t Rank, typename Descriptor> Array<T, Rank> own(const Descriptor &raw) const {
    if constexpr (Rank == 0) return adopt<T, 0>(raw, 0, &raw.offset, &raw.offset);
    else return adopt<T, Rank>(raw, Rank, raw.sizes, raw.strides);
  }

  template <typename T, std::size_t Rank, typename Descriptor>
  Stored<Array<T, 1>, Rank> own(const Descriptor &raw, const Layout<Rank> &layout) const {
    Sizes<Rank> sizes{};
    if constexpr (Rank != 0)
      for (std::size_t axis = 0; axis < Rank; axis++) sizes[axis] = static_cast<std::size_t>(raw.sizes[axis]);
    const std::uint64_t count = count_of(sizes) ? layout.storage_bytes(sizes) / sizeof(T) : 0, stride = 1;
    return {adopt<T, 1>(raw, 1, &count, &stride), sizes};
  }

  template <typename T, typename Ranked, typename Unranked> Array<T, any_rank> own_unranked(const Unranked &raw) const {
    const Allocation descriptor(raw.descriptor, free_);
    const auto rank = static_cast<std::size_t>(raw.rank);
    Ranked ranked;
    std::memcpy(&ranked, raw.descriptor, offsetof(Ranked, extents) + 2 * rank * sizeof ranked.offset);
    return adopt<T, any_rank>(ranked, rank, ranked.extents, ranked.extents + rank);
  }

private:
  template <typename T, std::size_t Rank, typename Descriptor, typename Index>
  Array<T, Rank> adopt(const Descriptor &raw, std::size_t rank, const Index *raw_sizes, const Index *raw_strides) const {
    Allocation allocation(raw.allocated, free_);
    Sizes<Rank> sizes{};
    Strides<Rank> strides{};
    if constexpr (Rank == any_rank) sizes.resize(rank), strides.resize(rank);
    for (std::size_t axis = 0; axis < rank; axis++) {
      sizes[axis] = static_cast<std::size_t>(raw_sizes[axis]);
      strides[axis] = static_cast<std::ptrdiff_t>(raw_strides[axis]);
    }
    T *first = reinterpret_cast<T *>(address_of(reinterpret_cast<T *>(raw.aligned), raw.offset));
    return {{first, sizes, strides}, std::move(allocation)};
  }

  void (*free_)(void *);
  bool has_failed_ = false;
};

} // namespace detail
} // namespace v1
} // namespace rt_types

/* For `auto [rows, columns] = view.sizes()`. */
template <typename Number, std::size_t Rank>
struct std::tuple_size<rt_types::Axes<Number, Rank>> : std::tuple_size<std::array<Number, Rank>> {};
template <std::size_t Axis, typename Number, std::size_t Rank>
struct std::tuple_element<Axis, rt_types::Axes<Number, Rank>> : std::tuple_element<Axis, std::array<Number, Rank>> {};

#endif
