// The routines of ../core/fourier/routines.h as kernels over device memory.
//
// Every step of a transform divides the elements of its lines among threads. A block keeps short lines in shared
// memory, and runs all the steps with barriers between them. For longer lines, the kernel is launched once for each.
#pragma once

#include "../core/fourier/routines.h"
#include "device.h"

namespace mscc {
namespace {
namespace fft {

constexpr int kSharedBytes = 32 << 10;
// A block takes more lines than one until it has this many points.
constexpr int64_t kPointsPerBlock = 2048;
constexpr int kEveryStep = -1;

template <class T, Needs Needed>
struct TeamEngine {
  Passes passes;
  const Complex<T>* roots;
  Complex<T>* spare;
  // The lines lie `pitch` bytes apart. This thread is number `own` of `threads`.
  int64_t lines, pitch, own, threads;
  int wanted_step, steps = 0;

  // Calls body(item) for this thread's part of the items, if this is the step to run.
  template <class Body>
  MSCC_MATH void step(int64_t items, Body body) {
    if (const int number = steps++; wanted_step != kEveryStep && wanted_step != number) return;
    for (int64_t item = own; item < items; item += threads) body(item);
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)
    if (wanted_step == kEveryStep) __syncthreads();
#endif
  }

  // A GPU divides 32-bit integers several times faster.
  static MSCC_MATH int64_t quotient(int64_t a, int64_t b) { return (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b); }

  template <class Body>
  MSCC_MATH void each(int64_t begin, int64_t end, Body body) {
    step(lines * (end - begin), [&](int64_t item) {
      const int64_t line = quotient(item, end - begin);
      body(Point<T>{begin + item - line * (end - begin), line * pitch});
    });
  }

  template <class Body>
  MSCC_MATH void first(Body body) { each(0, 1, body); }

  template <int R, bool IsHermitian>
  MSCC_MATH void run(const Pass<T>& pass) {
    each(0, pass.bins(IsHermitian) * pass.rest, [&](Point<T> at) {
      Pass<T> own_line = pass;
      own_line.from = at.moved(pass.from), own_line.to = at.moved(pass.to);
      const int64_t bin = quotient(at.k, pass.rest);
      butterfly<R, IsHermitian>(own_line, bin, at.k - bin * pass.rest);
    });
  }

  // Inlined at each of its calls, the butterflies would take nvcc several times as long.
  MSCC_ANYWHERE __attribute__((noinline)) void dft(const Complex<T>* from, Complex<T>* to, bool inverse, T scale) {
    run_passes<Needed>(*this, passes, roots, from, to, spare, inverse, scale);
  }

  // Calls body(place in the tensor, place in a buffer) for each number of the lines, in the order of the tensor's memory.
  template <class Body>
  MSCC_MATH void each_number(Line kind, int64_t first_line, int64_t inner, Body body) {
    step(lines * kind.size(), [&](int64_t item) {
      const int64_t part = item & (kind.width - 1), element = item >> (kind.width - 1);
      const int64_t minor = inner == 1 ? kind.count : lines, high = quotient(element, minor), low = element - high * minor;
      const int64_t line = inner == 1 ? high : low, k = inner == 1 ? low : high;
      const int64_t block = quotient(first_line + line, inner), column = first_line + line - block * inner;
      body(((block * kind.count + k) * inner + column) * kind.width + part, line * (pitch / int64_t{sizeof(T)}) + k * kind.width + part);
    });
  }
};

template <Kind K, Needs Steps, class Engine, class T>
MSCC_MATH void transform_by_team(Engine& engine, const Transform<T>& call, const T* x, T* out, int64_t first_line, int64_t inner) {
  Complex<T>* const work = engine.spare + call.plan.buffer_size();
  T*const in = reinterpret_cast<T*>(engine.spare), *const result = output_buffer(K, call.plan, engine.spare, work);
  engine.each_number(input_line(K, call.plan.length), first_line, inner, [&](int64_t far, int64_t near) { in[near] = x[far]; });
  transform_lines<K, Steps>(engine, call, in, result, work);
  engine.each_number(output_line(K, call.plan.length), first_line, inner, [&](int64_t far, int64_t near) { out[far] = result[near]; });
}

// Each block takes `group` lines at a time, or the grid takes them all for one step.
template <Kind K, int64_t Length, class T>
__global__ void transform_kernel(gpu::Guard guard, const T* x, const T* table, T* out, Complex<T>* scratch, int64_t lines, int64_t length,
                                 int64_t inner, bool flag, int64_t scaling, int64_t group, int step) {
  if (gpu::has_failed(guard)) return;
  constexpr bool kIsReal = K != kComplex;
  MSCC_SHARED_BYTES(shared, kSharedBytes);
  const Transform<T> call(K, plan_for<Length, kIsReal>(length), table, flag, scaling);
  const bool is_shared = step == kEveryStep;
  const int64_t pitch = 2 * call.plan.buffer_size() * sizeof(Complex<T>);
  for (int64_t first = is_shared ? blockIdx.x * group : 0; first < lines; first += gridDim.x * group) {
    TeamEngine<T, passes_needed(Length, kIsReal)> engine = {
        call.plan.passes, call.table, is_shared ? reinterpret_cast<Complex<T>*>(shared) : scratch, min(group, lines - first), pitch,
        is_shared ? gpu::thread_in_block() : gpu::thread_in_grid(), is_shared ? blockDim.x : gpu::threads_in_grid(), step};
    transform_by_team<K, steps_needed(Length, kIsReal)>(engine, call, x, out, first, inner);
  }
}

// Returns how many steps there are.
template <bool IsReal, int64_t Length, class T>
MSCC_MATH int fill_table_by_team(T* out, Complex<T>* scratch, int64_t length, int64_t own, int64_t threads, int step) {
  const Plan plan = plan_for<Length, IsReal>(length);
  Complex<T>* const table = reinterpret_cast<Complex<T>*>(out);
  TeamEngine<T, passes_needed(Length, IsReal)> engine = {plan.passes, table, scratch, 1, 0, own, threads, step};
  fill_roots(engine, plan, table);
  if constexpr ((steps_needed(Length, IsReal) & kPadded) != 0) {
    if (plan.is_padded()) fill_chirps(engine, plan, table);
  }
  return engine.steps;
}

template <bool IsReal, int64_t Length, class T>
__global__ void table_kernel(gpu::Guard guard, T* out, Complex<T>* scratch, int64_t length, int step) {
  if (gpu::has_failed(guard)) return;
  fill_table_by_team<IsReal, Length>(out, scratch, length, gpu::thread_in_grid(), gpu::threads_in_grid(), step);
}

// The host counts the steps by going through them with this as the one to run.
constexpr int kNoStep = -2;

}  // namespace fft

namespace gpu {

template <int Kind, int64_t Length, class T>
int fourier(Model& model, const T* x, const T* table, T* out, int64_t outer, int64_t length, int64_t inner, bool flag, int64_t scaling) {
  using namespace fft;
  constexpr auto K = fft::Kind(Kind);
  constexpr bool kIsReal = K != kComplex;
  const int64_t lines = outer * inner;
  if (lines == 0 || length <= 0) return kOk;
  const Transform<T> call(K, plan_for<Length, kIsReal>(length), table, flag, scaling);
  const int64_t size = call.plan.buffer_size(), pitch = 2 * size * sizeof(Complex<T>);
  const auto kernel = transform_kernel<K, Length, T>;
  if (pitch <= kSharedBytes) {
    const int64_t group = min(lines, min(kSharedBytes / pitch, ceil_div(kPointsPerBlock, size)));
    const Grid grid = {min(ceil_div(lines, group), kMaxBlocks), grid_of(ceil_div(group * size, 4)).threads};
    return launch(model, kernel, grid, x, table, out, nullptr, lines, length, inner, flag, scaling, group, kEveryStep);
  }
  MSCC_TRY(reserve_scratch(model, lines * pitch));
  Complex<T>* const scratch = scratch_at<Complex<T>>(model, 0);
  TeamEngine<T, passes_needed(Length, kIsReal)> counter = {call.plan.passes, call.table, scratch, lines, pitch, 0, 1, kNoStep};
  transform_by_team<K, steps_needed(Length, kIsReal)>(counter, call, x, out, 0, inner);
  for (int step = 0; step < counter.steps; ++step) {
    MSCC_TRY(launch(model, kernel, grid_of(lines * size / 4), x, table, out, scratch, lines, length, inner, flag, scaling, lines, step));
  }
  return kOk;
}

template <bool IsReal, int64_t Length, class T>
int fourier_table(Model& model, T* out, int64_t length) {
  using namespace fft;
  if (length <= 0) return kOk;
  const Plan plan = plan_for<Length, IsReal>(length);
  if (plan.is_padded()) MSCC_TRY(reserve_scratch(model, plan.passes.size * sizeof(Complex<T>)));
  Complex<T>* const scratch = scratch_at<Complex<T>>(model, 0);
  const int steps = fill_table_by_team<IsReal, Length>(out, scratch, length, 0, 1, kNoStep);
  for (int step = 0; step < steps; ++step) {
    MSCC_TRY(launch(model, table_kernel<IsReal, Length, T>, grid_of(plan.passes.size), out, scratch, length, step));
  }
  return kOk;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
