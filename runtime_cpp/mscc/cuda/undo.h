// The undo log of a weight on the GPU. Its records lie there too, and the host only counts their bytes.
#pragma once

#include "../core/undo.h"
#include "device.h"

namespace mscc {
namespace {
namespace gpu {

// A kernel takes each number of a window as a word, and each index tensor as a pointer.
inline int64_t parameter(int64_t number) { return number; }
inline const int64_t* parameter(const int64_t* index) { return index; }

// After a failed check, the window's indices may be anything and its write will not happen. The host has counted the
// record all the same, so that is marked as void.
constexpr int64_t kVoidRecord = -1;

template <class T, class... Words>
__global__ void save_kernel(Guard guard, const T* data, uint8_t* begin, Words... given) {
  const int64_t words[] = {undo::Window::word(given)...};
  const undo::Window window = {words, sizeof...(Words)};
  const undo::Record<T> record = {begin, window.runs(), window.width()};
  if (has_failed(guard)) {
    if (thread_in_grid() == 0) record.starts()[0] = kVoidRecord, record.write_sizes();
    return;
  }
  for (int64_t i = thread_in_grid(); i < record.runs * record.width; i += threads_in_grid()) {
    const int64_t run = i / record.width, start = window.start_of(run);
    record.elements()[i] = data[start + i % record.width];
    if (i % record.width == 0) record.starts()[run] = start;
    if (i == 0) record.write_sizes();
  }
}

// One block runs this, since each record must be restored before the one that precedes it.
template <class T>
__global__ void restore_kernel(T* data, uint8_t* records, int64_t used) {
  for (uint8_t* end = records + used; end > records;) {
    const auto record = undo::Record<T>::ending_at(end);
    if (record.starts()[0] != kVoidRecord) record.restore(data, thread_in_block(), kBlock);
    end = record.begin;
    __syncthreads();
  }
}

// The launches that are still queued run first, since they include the saves. Only a fault of the GPU fails here.
template <class T>
int restore(const undo::Log& log) {
  T* const weight = static_cast<T*>(log.data);
  (void)settle(*log.model);  // `call` returns a failure that shows here.
  if (log.has_snapshot) MSCC_TRY(gpu::copy(*log.model, weight, log.snapshot<T>(), log.count));
  MSCC_TRY(launch(*log.model, restore_kernel<T>, grid_of(kBlock), weight, log.records, log.used));
  return finish_work(*log.model);
}

template <class T>
int open_log(Model& model, undo::Log* log, T* data, int64_t count) {
  return log->open(model, data, count, [](const undo::Log& log) { (void)restore<T>(log); });
}

template <class T>
int save_all(Model& model, undo::Log* log, const T* data) {
  if (!is_recording(log)) return kOk;
  MSCC_TRY(copy_unless(model, nullptr, log->snapshot<T>(), data, log->count));
  log->has_snapshot = true;
  return kOk;
}

template <class T, class... Words>
int save_window(Model& model, undo::Log* log, const T* base, int64_t offset, Words... given) {
  if (!is_recording(log)) return kOk;
  const T* const data = static_cast<const T*>(log->data);
  const int64_t words[] = {base - data + offset, undo::Window::word(given)...};
  const undo::Record<T> record = log->next_record<T>({words, 1 + sizeof...(Words)});
  if (record.runs <= 0 || record.width <= 0) return kOk;
  if (record.bytes() > log->limit - log->used) return gpu::save_all(model, log, data);
  void (*const kernel)(Guard, const T*, uint8_t*, int64_t, decltype(parameter(given))...) = save_kernel;
  const Grid grid = grid_of(record.runs * record.width);
  MSCC_TRY(launch(model, kernel, grid, data, record.begin, words[0], parameter(given)...));
  log->used += record.bytes();
  return kOk;
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
