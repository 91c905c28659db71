// Fourier transforms as plain loops, with no heap, threads or vectors. `mscc/primitives/fourier_routines.py` calls them.
//
// `Length` is the length if that is known at compile time, which keeps out the code that it does not need, and else 0.
#pragma once

#include "../routines.h"
#include "steps.h"

// This is MSCC_ROUTINE with template arguments that the caller gives.
#ifdef __CUDACC__
#define MSCC_SIZED_ROUTINE(...) _Pragma("nv_exec_check_disable") template <__VA_ARGS__, class Owner, class T> MSCC_ANYWHERE
#else
#define MSCC_SIZED_ROUTINE(...) template <__VA_ARGS__, class Owner, class T>
#endif

namespace mscc {
namespace {
namespace fft {

template <class T>
MSCC_ANYWHERE void copy_line(Line line, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  for (int64_t k = 0; k < line.count; ++k, from += from_stride * line.width, to += to_stride * line.width) {
    to[0] = from[0];
    if (line.width == 2) to[1] = from[1];
  }
}

// Transforms one line of [outer, length, inner]. Its elements pass through the buffers if they are not neighbours.
template <Kind K, Needs Needed, class Engine, class T>
MSCC_MATH void transform_line(Engine& engine, const Transform<T>& call, const T* x, T* out, int64_t number, int64_t inner,
                              Complex<T>* spare, Complex<T>* work) {
  const Line in_line = input_line(K, call.plan.length), out_line = output_line(K, call.plan.length);
  x += (number / inner * in_line.count * inner + number % inner) * in_line.width;
  out += (number / inner * out_line.count * inner + number % inner) * out_line.width;
  T*const copied = reinterpret_cast<T*>(spare), *const result = inner == 1 ? out : output_buffer(K, call.plan, spare, work);
  if (inner > 1) copy_line(in_line, x, inner, copied, 1);
  transform_lines<K, Needed>(engine, call, inner == 1 ? x : copied, result, work);
  if (inner > 1) copy_line(out_line, result, 1, out, inner);
}

}  // namespace fft

MSCC_SIZED_ROUTINE(int Kind, int64_t Length)
int fourier(Owner& model, const T* x, const T* table, T* out, int64_t outer, int64_t length, int64_t inner,
            bool flag, int64_t scaling) {
  using namespace fft;
  constexpr auto K = fft::Kind(Kind);
  if (outer == 0 || length <= 0 || inner == 0) return kOk;
  const Transform<T> call(K, plan_for<Length, K != kComplex>(length), table, flag, scaling);
  const int64_t size = call.plan.buffer_size();
  const bool has_work = inner > 1 || call.plan.is_padded() || call.plan.is_odd_real();
  MSCC_TRY(model.reserve_scratch((1 + has_work) * size * sizeof(Complex<T>)));
  Complex<T>* const spare = model.template scratch_at<Complex<T>>(0);
  SerialEngine<T, passes_needed(Length, K != kComplex)> engine = {call.plan.passes, call.table, spare};
  for (int64_t line = 0; line < outer * inner; ++line) {
    transform_line<K, steps_needed(Length, K != kComplex)>(engine, call, x, out, line, inner, spare, spare + size);
  }
  return kOk;
}

MSCC_SIZED_ROUTINE(bool IsReal, int64_t Length)
int fourier_table([[maybe_unused]] Owner& model, T* out, int64_t length) {
  using namespace fft;
  if (length <= 0) return kOk;
  const Plan plan = plan_for<Length, IsReal>(length);
  Complex<T>* const table = reinterpret_cast<Complex<T>*>(out);
  SerialEngine<T, passes_needed(Length, IsReal)> engine = {plan.passes, table, nullptr};
  fill_roots(engine, plan, table);
  if constexpr ((steps_needed(Length, IsReal) & kPadded) != 0) {
    if (!plan.is_padded()) return kOk;
    MSCC_TRY(model.reserve_scratch(plan.passes.size * sizeof(Complex<T>)));
    engine.spare = model.template scratch_at<Complex<T>>(0);
    fill_chirps(engine, plan, table);
  }
  return kOk;
}

}  // namespace
}  // namespace mscc
