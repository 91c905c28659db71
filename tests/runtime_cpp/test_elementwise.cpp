// Applies every operation of a group to operands from stdin, and writes named results to stdout.
// Usage: PROGRAM GROUP TYPE COUNT, where COUNT is a multiple of 16. test_elementwise.py judges the results.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mscc/host/memory.h"
#include "mscc/math/elementwise.h"

namespace mscc {
namespace {

constexpr int kNative = kVectorBytes / 4;
int64_t size;
void *first_operand, *second_operand, *results;

// One lane stands for scalar code.
template <int L, class T>
MSCC_INLINE auto get(const T* from) {
  if constexpr (L > 1) return load<L>(from);
  else if constexpr (__is_same(T, half)) return to_float(*from);
  else return *from;
}

template <class T, class V>
MSCC_INLINE void put(T* to, V v) {
  if constexpr (!detail::kIsScalar<V>) store(to, v);
  else if constexpr (__is_same(T, half)) *to = to_half(v);
  else *to = v;
}

__attribute__((noinline)) void emit(const char* name, int lanes, int64_t bytes) {
  printf("%s %d %lld\n", name, lanes, static_cast<long long>(bytes));
  fwrite(results, 1, bytes, stdout);
}

#define RECORD(name, Result, expression)                                         \
  for (int64_t i = 0, end = size; i < end; i += L) {                             \
    [[maybe_unused]] const auto a = get<L>(static_cast<T*>(first_operand) + i);  \
    [[maybe_unused]] const auto b = get<L>(static_cast<T*>(second_operand) + i); \
    put(static_cast<Result*>(results) + i, expression);                          \
  }                                                                              \
  emit(name, L, size * sizeof(Result));
#define UNARY(f) RECORD(#f, T, f(a))
#define BINARY(f) RECORD(#f, T, f(a, b))
#define TEST(f) RECORD(#f, bool, f(a, b))
#define CAST(name, To) RECORD("cast_" name, To, cast<To>(a))
#define REDUCE(f, Result) RECORD(#f, Result, splat<L>(f(a)))

template <class T, int L>
void arithmetic() {
  if constexpr (__is_same(T, half)) {
    RECORD("cast_float32", float, a) RECORD("cast_float16", half, a)
  } else if constexpr (__is_same(T, bool)) {
    TEST(equal) TEST(not_equal) TEST(logical_and) TEST(logical_or) TEST(logical_xor) UNARY(logical_not)
    RECORD("cast_uint8", uint8_t, from_bool<uint8_t>(a)) RECORD("cast_float64", double, from_bool<double>(a))
    if constexpr (L > 1) { REDUCE(reduce_logical_and, bool) REDUCE(reduce_logical_or, bool) }
  } else {
    BINARY(add) BINARY(subtract) BINARY(multiply) BINARY(floor_divide) BINARY(remainder) BINARY(fmod)
    BINARY(power) BINARY(maximum) BINARY(minimum) UNARY(negative) UNARY(abs) UNARY(sign)
    TEST(equal) TEST(not_equal) TEST(less) TEST(less_equal)
    RECORD("select", T, select(less(a, b), a, b)) RECORD("cast_bool", bool, to_bool(a))
    CAST("int8", int8_t) CAST("uint16", uint16_t) CAST("int32", int32_t) CAST("uint64", uint64_t)
    CAST("float32", float) CAST("float64", double)
    if constexpr (detail::kIsFloat<T>) {
      BINARY(divide) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(sqrt)
      CAST("uint8", uint8_t) CAST("int16", int16_t) CAST("uint32", uint32_t) CAST("int64", int64_t)
      RECORD("cast_float16", half, a) RECORD("round_to_half", float, round_to_half(a))
    } else {
      BINARY(trunc_divide) BINARY(shift_left) BINARY(shift_right)
      BINARY(bitwise_and) BINARY(bitwise_or) BINARY(bitwise_xor) UNARY(bitwise_not)
    }
    if constexpr (L > 1) {
      REDUCE(reduce_add, T) REDUCE(reduce_multiply, T) REDUCE(reduce_maximum, T) REDUCE(reduce_minimum, T)
    }
  }
}

template <class T, int L>
void math() {
  UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(tanh) UNARY(sigmoid) UNARY(erf) UNARY(sin) UNARY(cos)
}

template <class T, int L>
void more_math() {
  UNARY(erfc) UNARY(tan) UNARY(atan) BINARY(atan2) UNARY(asin) UNARY(acos) UNARY(sinh) UNARY(cosh)
  UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(exp2) UNARY(log2) UNARY(log10) UNARY(cbrt) BINARY(hypot)
}

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "%s: %s\n", __PRETTY_FUNCTION__, #condition), exit(1)

// The start of a page that faults when touched.
void* guard_page() {
  const long page = sysconf(_SC_PAGESIZE);
  char* pages = static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  return pages + page;
}

// Whether `lanes` holds `count` elements of `from`, `stride` apart, and then zeros.
__attribute__((noinline)) bool holds(const void* lanes, int total, const void* from, int width, int stride, int count) {
  for (int byte = 0; byte < total * width; ++byte) {
    const int lane = byte / width;
    const char expected = lane < count ? static_cast<const char*>(from)[lane * stride * width + byte % width] : 0;
    if (static_cast<const char*>(lanes)[byte] != expected) return false;
  }
  return true;
}

template <int L, class T>
MSCC_INLINE void check_partial(const T* source_end, T* target_end, int count) {
  T lanes[L];
  store(lanes, load<L>(source_end - count, count));
  CHECK(holds(lanes, L, source_end - count, sizeof(T), 1, count));
  store(target_end - count, load<L>(source_end - L - count), count);
  CHECK(holds(target_end - count, count, source_end - L - count, sizeof(T), 1, count));
}

template <class T, int L>
void memory() {
  if constexpr (L > 1) {
    T *source_end = static_cast<T*>(guard_page()), *target_end = static_cast<T*>(guard_page()), lanes[L];
    memcpy(source_end - 64, first_operand, 64 * sizeof(T));
    check_partial<L>(source_end, target_end, 1);
    check_partial<L>(source_end, target_end, L - 1);
    for (volatile int opaque = 1; opaque <= L; opaque = opaque + 1) {
      const int count = opaque, span = 3 * (count - 1) + 1;
      check_partial<L>(source_end, target_end, count);
      store(lanes, load_strided<L>(source_end - span, 3, count));
      CHECK(holds(lanes, L, source_end - span, sizeof(T), 3, count));
      store_strided(target_end - span, 3, load<L>(lanes), count);
      CHECK(holds(lanes, L, target_end - span, sizeof(T), 3, count));
      store(lanes, gather(source_end, ramp<int64_t, L>(-span, 3), count));
      CHECK(holds(lanes, L, source_end - span, sizeof(T), 3, count));
      CHECK(reduce_add(from_bool<int32_t>(first_lanes<L>(count))) == count && first_lanes<L>(count)[0] == -1);
    }
  }
}

template <class T, int L>
void fused() {
  RECORD("fma", T, fma(a, a, -(a * a)))
}

template <class T, int... L>
void run(const char* group) {
  void* operands[] = {first_operand, second_operand};
  for (void* operand : operands) CHECK(fread(operand, sizeof(T), size, stdin) == static_cast<size_t>(size));
  if (!strcmp(group, "arithmetic")) (arithmetic<T, L>(), ...);
  if (!strcmp(group, "memory")) (memory<T, L>(), ...);
  if constexpr (__is_same(T, float) || __is_same(T, double)) {
    if (!strcmp(group, "math")) (math<T, L>(), ...);
    if (!strcmp(group, "more_math")) more_math<T, 1>(), more_math<T, 4>();
    if (!strcmp(group, "fused") && kHasFma) (fused<T, L>(), ...);
  }
}

// Every type at every lane count takes minutes to build, so most get one or two unless ALL_LANES is defined.
template <class T, int... L>
void offer(const char* name, char** arguments) {
  if (strcmp(name, arguments[2])) return;
#ifdef ALL_LANES
  run<T, 1, 2, 4, 8, 16>(arguments[1]);
#else
  run<T, L...>(arguments[1]);
#endif
}

void dispatch(char** arguments) {
  size = atoll(arguments[3]);
  Memory first, second, third;
  CHECK(first.reserve(8 * size) && second.reserve(8 * size) && third.reserve(8 * size));
  first_operand = first.as<void>(), second_operand = second.as<void>(), results = third.as<void>();
#ifdef SMOKE
  offer<float, 1, kNative>("float32", arguments);
  offer<int32_t, 1>("int32", arguments);
  offer<uint16_t, 1>("uint16", arguments);
  offer<int8_t, kNative>("int8", arguments);
#else
  offer<float, 1, 2, 4, 8, 16>("float32", arguments);
  offer<int8_t, 1, kNative>("int8", arguments);
  offer<uint8_t, 2>("uint8", arguments);
  offer<int16_t, 4>("int16", arguments);
  offer<uint16_t, 1>("uint16", arguments);
  offer<int32_t, 1, kNative>("int32", arguments);
  offer<uint32_t, 2>("uint32", arguments);
  offer<int64_t, 1, kNative>("int64", arguments);
  offer<uint64_t, 2>("uint64", arguments);
#endif
  offer<double, 1, kNative / 2>("float64", arguments);
  offer<half, 1, kNative>("float16", arguments);
  offer<bool, 1, kNative>("bool", arguments);
}

}  // namespace
}  // namespace mscc

int main(int count, char** arguments) {
  if (count != 4) return 2;
  mscc::dispatch(arguments);
}
