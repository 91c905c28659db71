// The routines of ../../core/fourier/routines.h with vectors and threads.
// `mscc/primitives/fourier_routines.py` bounds the scratch memory that they take.
#pragma once

#include "../../core/fourier/routines.h"
#include "four_step.h"

namespace mscc {
namespace {
namespace fft {

// A line of so few points cannot be split to any gain.
constexpr int64_t kMaxUnsplit = 64;
// The buffers of longer lines, one in each lane, would leave L2.
constexpr int64_t kMaxInLanes = 2048;
// From this many columns on, lanes read memory better than a line at a time does, however long they are.
constexpr int64_t kManyColumns = 4;

template <class T>
constexpr bool suits_lanes(int64_t size, int64_t lines, int64_t inner) {
  return size <= kMaxUnsplit || inner >= kManyColumns || (size <= kMaxInLanes && 2 * lines > kLanes<T>);
}

template <Kind K, Needs Steps, Needs Radices, class T>
__attribute__((noinline)) int transform_by_lanes(Model& model, const Transform<T>& call, const T* x, T* out, int64_t lines, int64_t inner) {
  using C = Complex<Lanes<T>>;
  const int64_t room = 2 * call.plan.buffer_size();
  const int tasks = model.threads_for(lines * call.plan.passes.size, 2 * kPointsPerThread, ceil_div(lines, kLanes<T>));
  MSCC_TRY(model.reserve_scratch(tasks * room * sizeof(C)));
  model.threads.parallel(tasks, [&](int task, int) {
    for (auto [first, end] = partition(lines, task, tasks, kLanes<T>); first < end; first += kLanes<T>) {
      transform_in_lanes<K, Steps, Radices>(call, x, out, {first, min(first + kLanes<T>, end)}, inner, model.scratch_at<C>(0) + task * room);
    }
  });
  return kOk;
}

// Calls body(engine, line, spare, work) for each line. The threads divide the lines, unless those are few and long.
template <Needs Radices, class T, class Body>
MSCC_INLINE int for_each_long_line(Model& model, const Plan& plan, const Complex<T>* roots, int64_t lines, Body body) {
  using C = Complex<Lanes<T>>;
  FourStepPlan<T> steps(Split(plan.passes.size, kLanes<T>), roots);
  const int threads = model.threads_for(lines * plan.passes.size, kPointsPerThread, kMaxThreads);
  const bool is_shared = lines < 4 * threads && plan.passes.size >= 2 * kPointsPerThread;
  const int tasks = is_shared ? 1 : min(threads, lines);
  const Threads team = {is_shared ? threads : 1, model.threads.run};
  const int64_t buffer = ceil_div(plan.buffer_size(), kLanes<T>);
  const int64_t each = team.count * steps.room_size() + steps.transposed_size() + 2 * buffer;
  MSCC_TRY(model.reserve_scratch((steps.tables_size() + tasks * each) * sizeof(C)));
  steps.fill_tables(model.scratch_at<C>(0));
  model.threads.parallel(tasks, [&](int task, int) {
    C* const rooms = model.scratch_at<C>(0) + steps.tables_size() + task * each;
    C*const transposed = rooms + team.count * steps.room_size(), *const work = transposed + steps.transposed_size();
    FourStepEngine<T, Radices> engine = {{team}, steps, transposed, rooms};
    for (auto [line, end] = partition(lines, task, tasks); line < end; ++line) {
      body(engine, line, reinterpret_cast<Complex<T>*>(work + buffer), reinterpret_cast<Complex<T>*>(work));
    }
  });
  return kOk;
}

template <Kind K, Needs Steps, Needs Radices, class T>
__attribute__((noinline)) int transform_by_lines(Model& model, const Transform<T>& call, const T* x, T* out, int64_t lines, int64_t inner) {
  return for_each_long_line<Radices>(model, call.plan, call.table, lines, [&](auto& engine, int64_t line, Complex<T>* spare, Complex<T>* work) {
    transform_line<K, Steps>(engine, call, x, out, line, inner, spare, work);
  });
}

}  // namespace fft

namespace cpu {

// Inline, so that fixed sizes leave only one of the two ways to be compiled.
template <int Kind, int64_t Length, class T>
MSCC_INLINE int fourier(Model& model, const T* x, const T* table, T* out, int64_t outer, int64_t length, int64_t inner,
                        bool flag, int64_t scaling) {
  using namespace fft;
  constexpr auto K = fft::Kind(Kind);
  constexpr bool kIsReal = K != kComplex;
  constexpr Needs kSteps = steps_needed(Length, kIsReal);
  if (outer == 0 || length <= 0 || inner == 0) return kOk;
  const Plan plan = plan_for<Length, kIsReal>(length);
  const Transform<T> call(K, plan, table, flag, scaling);
  if constexpr (!Length || Plan(max(Length, 1), kIsReal).passes.size > kMaxUnsplit) {
    if (!suits_lanes<T>(plan.passes.size, outer * inner, inner)) {
      return transform_by_lines<K, kSteps, four_step_passes_needed<T>(Length, kIsReal)>(model, call, x, out, outer * inner, inner);
    }
  }
  return transform_by_lanes<K, kSteps, passes_needed(Length, kIsReal)>(model, call, x, out, outer * inner, inner);
}

template <bool IsReal, int64_t Length, class T>
int fourier_table(Model& model, T* out, int64_t length) {
  using namespace fft;
  if (length <= 0) return kOk;
  const Plan plan = plan_for<Length, IsReal>(length);
  Complex<T>* const table = reinterpret_cast<Complex<T>*>(out);
  AlongLine<T> along = {model.threads};
  fill_roots(along, plan, table);
  if constexpr ((steps_needed(Length, IsReal) & kPadded) != 0) {
    if (!plan.is_padded()) return kOk;
    const auto fill = [&](auto& engine, int64_t, Complex<T>*, Complex<T>*) { fill_chirps(engine, plan, table); };
    return for_each_long_line<four_step_passes_needed<T>(Length, IsReal), T>(model, plan, table, 1, fill);
  }
  return kOk;
}

}  // namespace cpu
}  // namespace
}  // namespace mscc
