// A `raise` inside a kernel records the numbers of its message, and the host later raises as if it had got there itself.
#pragma once

#include "../host/report.h"
#include "resident.h"

namespace mscc {
namespace {
namespace gpu {

template <class T>
MSCC_DEVICE Shown shown(const T* number, Format format, int rank) {
  Shown result = {0, format, rank};
  memcpy(&result.bits, number, sizeof(T));
  return result;
}

template <class... Numbers>
MSCC_DEVICE int raise(Worker& worker, int site, Numbers... numbers) {
  worker.failure = {kRaised, site, false, 0, sizeof...(numbers), {numbers...}};
  return kRaised;
}

inline int raise_on_host(Model& model, const Failure& failure) {
  static constexpr int64_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1};
  View views[Failure::kMaxShown] = {};
  for (int i = 0; i < failure.size; ++i) views[i] = {&failure.shown[i].bits, failure.shown[i].format, failure.shown[i].rank, kOnes};
  return report(model, failure.site, views, failure.size);
}

inline int begin_raising_check(Model& model) { return begin_checks(model, {0, false, true, raise_on_host}); }

}  // namespace gpu
}  // namespace
}  // namespace mscc
