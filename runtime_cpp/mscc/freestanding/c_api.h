// What the functions of a freestanding C API are made of.
#pragma once

#include "../core/arguments.h"
#include "../core/seeds.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "fast math breaks NaN, infinity and the order of sums; build this file with -fno-fast-math"
#endif

#define MSCC_WITH_MODEL(handle, ...) \
  (handle ? [&](mscc::Model& mscc_model) { return __VA_ARGS__; }(*reinterpret_cast<mscc::Model*>(handle)) : int{mscc::kBadArgument})

namespace mscc {
namespace {

// A weight that an entry writes. It starts as its `pattern`, repeated.
struct StateTensor {
  const char *name, *dtype;
  int rank;
  const int64_t* shape;
  Offset bytes;
  const void* pattern;
  Offset pattern_bytes;
};

struct Layout {
  size_t model_bytes;
  Offset state_bytes;
  int state_count;
  const StateTensor* state;
  const int32_t* offsets;
  const Site* sites;
};

MSCC_INLINE int reset_state(Model& model, const Layout& layout) {
  if (layout.state_count) memset(model.state(), 0, layout.state_bytes);  // The gaps too, so that equal states have equal bytes.
  for (int i = 0; i < layout.state_count; ++i) {
    const StateTensor& each = layout.state[i];
    for (Offset at = 0; at < each.bytes; at += each.pattern_bytes) memcpy(model.weight<char>(i) + at, each.pattern, each.pattern_bytes);
  }
  return kOk;
}

template <class Handle>
MSCC_INLINE int init_model(const Layout& layout, void* memory, size_t bytes, Handle** handle) {
  if (handle) *handle = nullptr;
  if (!handle || !memory) return kBadArgument;
  if (bytes < layout.model_bytes) return kOutOfMemory;
  char* const begin = static_cast<char*>(memory);
  Model* const model = reinterpret_cast<Model*>(begin + -reinterpret_cast<uintptr_t>(begin) % kAlignment);
  *model = {model->state() + layout.state_bytes, begin + layout.model_bytes, layout.offsets, layout.sites, nullptr, ""};
  *handle = reinterpret_cast<Handle*>(model);
  return reset_state(*model, layout);
}

// Finds the weight that a caller means, or with no name all of the state, if `data` can hold it exactly.
inline int find_state(Model& model, const Layout& layout, const char* name, const void* data, int64_t bytes, char*& place) {
  int at = 0;
  while (name && at < layout.state_count && strcmp(name, layout.state[at].name)) ++at;
  if (name && at == layout.state_count) return model.fail(kBadArgument, MSCC_TEXT("no entry writes a weight of that name"));
  if (bytes != (name ? layout.state[at].bytes : layout.state_bytes)) return model.fail(kBadArgument, MSCC_TEXT("the state has another size"));
  place = name ? model.weight<char>(at) : model.state();
  return bytes && !data ? model.fail(kBadArgument, MSCC_TEXT("the data is a null pointer")) : kOk;
}

inline int get_state(Model& model, const Layout& layout, const char* name, void* data, int64_t bytes) {
  char* place = nullptr;
  MSCC_TRY(find_state(model, layout, name, data, bytes, place));
  return copy(static_cast<char*>(data), place, bytes), kOk;
}

inline int set_state(Model& model, const Layout& layout, const char* name, const void* data, int64_t bytes) {
  char* place = nullptr;
  MSCC_TRY(find_state(model, layout, name, data, bytes, place));
  return copy(place, static_cast<const char*>(data), bytes), kOk;
}

template <class Info>
int describe_state(Model& model, const Layout& layout, int number, Info* info) {
  if (!info) return model.fail(kBadArgument, MSCC_TEXT("the place for the description is a null pointer"));
  if (number < 0 || number >= layout.state_count) return model.fail(kBadIndex, MSCC_TEXT("there is no such weight"));
  const StateTensor& each = layout.state[number];
  *info = {each.name, each.dtype, each.rank, each.shape, each.bytes};
  return kOk;
}

inline int seed_generator(Model& model, int counter, uint64_t seed) {
  *model.weight<uint64_t>(counter) = mixed(seed);
  return kOk;
}

// Returns the number of elements in an argument, or -1 if they could not all have an address.
template <class... Sizes>
Offset count_of(int element_bytes, Sizes... sizes) {
  const int64_t shape[] = {1, max(sizes, 0)...}, count = checked_bytes(1, shape, 1 + sizeof...(sizes));
  return count > PTRDIFF_MAX / element_bytes ? -1 : Offset(count);
}

inline int check_sizes(Model& model, const int64_t* dims, int dim_count, const Offset* counts, int count) {
  bool is_possible = true;
  for (int i = 0; i < dim_count; ++i) is_possible &= dims[i] >= 0 && dims[i] <= PTRDIFF_MAX;
  for (int i = 0; i < count; ++i) is_possible &= counts[i] >= 0;
  return is_possible ? kOk : model.fail(kBadArgument, MSCC_TEXT("a size is negative or too large"));
}

// `sizes` comes with the number of elements of each tensor, and leaves with its bytes.
inline int check_arguments(Model& model, const void* const* tensors, const Format* formats, Offset* sizes, int input_count, int count) {
  for (int i = 0; i < count; ++i) sizes[i] *= formats[i].bytes;
  const ArgumentFault fault = find_fault(tensors, sizes, input_count, count, [&](int i) { return formats[i].alignment(); });
  return fault.kind ? model.fail(kBadArgument, MSCC_TEXT("an argument is null, is not aligned, or overlaps an output")) : kOk;
}

// Gives an output whose size depends on data the count that its caller has room for.
inline int measure_sink(Model& model, const Sink& sink, int element_bytes, Offset& count) {
  count = count_of(element_bytes, sink.capacity);
  const bool is_usable = sink.capacity >= 0 && count >= 0 && sink.shape;
  return is_usable ? kOk : model.fail(kBadArgument, MSCC_TEXT("a capacity is impossible, or the place for a shape is null"));
}

inline int write_counts(Model& model, const Offset* found, int count, int64_t* counts) {
  if (!counts) return model.fail(kBadArgument, MSCC_TEXT("the place for the counts is a null pointer"));
  for (int i = 0; i < count; ++i) counts[i] = found[i];
  return kOk;
}

// Generated code reports only the outputs whose size depends on data.
inline int report(Model& model, int /* kPublish */, const View* views, int count) {
  return fill_sinks(model.sinks, views, count) < 0 ? kOk : model.fail(kTooSmall, MSCC_TEXT("an output needs more than its capacity"));
}

}  // namespace
}  // namespace mscc
