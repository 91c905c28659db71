// An undo log keeps what a call overwrites in one weight, and puts it back if the call fails.
//
// The compiler sizes the log (`mscc/kernels/undo.py`), which never allocates. A record holds runs of equal width:
//
//     the runs' elements, padded to a word | each run's first position | the number of runs | their width
//
// Zeros at the end of every run, as in a cache that is not yet full, get a record of their own. That has no elements,
// and the negative of its width.
//
// When a record does not fit, the log takes a snapshot of the whole weight, and records nothing more. The compiler
// leaves room for the snapshot, after the records, unless it has proved that they all fit.
#pragma once

#include "model.h"

namespace mscc {
namespace {
namespace undo {

constexpr int64_t kWordBytes = sizeof(int64_t);

// The elements that a write addresses, read from these words:
//
//     offset, width, rank, the sizes, the strides, and for each index tensor: its address, its scale, its strides
struct Window {
  const int64_t* words;
  int length;

  MSCC_ANYWHERE int64_t width() const { return words[1]; }

  MSCC_ANYWHERE int64_t runs() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= words[kSizes + axis];
    return count;
  }

  MSCC_ANYWHERE int64_t start_of(int64_t run) const {
    int64_t start = words[0] + offset_of(run, words + kSizes + rank());
    for (int at = kSizes + 2 * rank(); at < length; at += 2 + rank()) {
      const auto* const index = reinterpret_cast<const int64_t*>(static_cast<uintptr_t>(words[at]));
      start += index[offset_of(run, words + at + 2)] * words[at + 1];
    }
    return start;
  }

  MSCC_ANYWHERE static int64_t word(int64_t number) { return number; }
  MSCC_ANYWHERE static int64_t word(const int64_t* index) {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(index));
  }

 private:
  static constexpr int kSizes = 3;

  MSCC_ANYWHERE int rank() const { return static_cast<int>(words[2]); }

  MSCC_ANYWHERE int64_t offset_of(int64_t run, const int64_t* strides) const {
    int64_t offset = 0;
    for (int axis = rank() - 1; axis > 0; --axis) {
      offset += run % words[kSizes + axis] * strides[axis];
      run /= words[kSizes + axis];
    }
    return rank() ? offset + run * strides[0] : 0;
  }
};

template <class T>
struct Record {
  uint8_t* begin;
  int64_t runs, width;
  bool is_zero = false;

  MSCC_ANYWHERE static Record ending_at(uint8_t* end) {
    const int64_t* const sizes = reinterpret_cast<int64_t*>(end) - 2;
    Record record = {end, sizes[0], max(sizes[1], -sizes[1]), sizes[1] < 0};
    record.begin -= record.bytes();
    return record;
  }

  MSCC_ANYWHERE int64_t bytes() const { return element_bytes() + (runs + 2) * kWordBytes; }
  MSCC_ANYWHERE T* elements() const { return reinterpret_cast<T*>(begin); }
  MSCC_ANYWHERE int64_t* starts() const { return reinterpret_cast<int64_t*>(begin + element_bytes()); }

  MSCC_ANYWHERE void write_sizes() const {
    starts()[runs] = runs;
    starts()[runs + 1] = is_zero ? -width : width;
  }

  // Runs that overlap hold equal elements, so threads may restore them in any order.
  MSCC_ANYWHERE void restore(T* data, int64_t thread, int64_t threads) const {
    for (int64_t i = thread; i < runs * width; i += threads) data[starts()[i / width] + i % width] = is_zero ? T{} : elements()[i];
  }

 private:
  MSCC_ANYWHERE int64_t element_bytes() const { return is_zero ? 0 : round_up(runs * width * int64_t{sizeof(T)}, kWordBytes); }
};

// It rolls its weight back when it goes out of scope, unless it has been committed.
struct Log {
  uint8_t* const records;
  const int64_t limit;
  int64_t used = 0;
  bool has_snapshot = false;

  Model* model = nullptr;
  void* data = nullptr;
  int64_t count = 0;
  void (*roll_back)(const Log&) = nullptr;

  Log(uint8_t* records, int64_t limit) : records(records), limit(limit) {}
  Log(const Log&) = delete;
  ~Log() {
    if (used || has_snapshot) roll_back(*this);
  }

  int open(Model& owner, void* weight, int64_t elements, void (*restore)(const Log&)) {
    model = &owner;
    data = weight;
    count = elements;
    roll_back = restore;
    return kOk;
  }

  template <class T>
  T* snapshot() const {
    return reinterpret_cast<T*>(records + limit);
  }

  template <class T>
  Record<T> next_record(Window window) const {
    return {records + used, window.runs(), window.width()};
  }
};

// A callee is passed this for an argument that nobody would roll back.
constexpr Log* no_log() { return nullptr; }

inline bool is_recording(const Log* log) { return log && !log->has_snapshot; }

inline void commit(Log* log) {
  log->used = 0;
  log->has_snapshot = false;
}

template <class T>
int open_log(Model& model, Log* log, T* data, int64_t count) {
  return log->open(model, data, count, [](const Log& log) {
    T* const weight = static_cast<T*>(log.data);
    if (log.has_snapshot) copy(weight, log.snapshot<T>(), log.count);
    for (uint8_t* end = log.records + log.used; end > log.records;) {
      const auto record = Record<T>::ending_at(end);
      record.restore(weight, 0, 1);
      end = record.begin;
    }
  });
}

template <class T>
int save_all(Model&, Log* log, const T* data) {
  if (!is_recording(log)) return kOk;
  copy(log->snapshot<T>(), data, log->count);
  log->has_snapshot = true;
  return kOk;
}

// Returns a width beyond which every run holds zeros. It goes by cache lines, so a second record always saves room.
template <class T>
int64_t width_before_zeros(const T* data, Window window) {
  static constexpr char kZeros[kCacheLine] = {};
  constexpr int64_t kStep = kCacheLine / sizeof(T);
  int64_t width = 0;
  for (int64_t run = 0, runs = window.runs(); run < runs && width < window.width(); ++run) {
    const T* const start = data + window.start_of(run);
    int64_t end = window.width();
    while (end > width && end >= kStep && !memcmp(start + end - kStep, kZeros, kCacheLine)) end -= kStep;
    width = max(width, end);
  }
  return width;
}

template <class T>
__attribute__((noinline)) void append_record(Model& model, Log* log, const T* data, Window window) {
  Record<T> record = log->next_record<T>(window);
  if (record.runs <= 0 || record.width <= 0) return;
  if (record.width * int64_t{sizeof(T)} >= kCacheLine) record.width = width_before_zeros(data, window);
  const int64_t bytes = record.width ? record.bytes() : 0;
  const Record<T> zeros = {nullptr, record.runs, window.width() - record.width, true};
  if (bytes + (zeros.width ? zeros.bytes() : 0) > log->limit - log->used) return void(save_all(model, log, data));
  if (record.width) {
    int64_t* const starts = record.starts();
    for (int64_t run = 0; run < record.runs; ++run) {
      starts[run] = window.start_of(run);
      if (record.width == 1) {
        record.elements()[run] = data[starts[run]];
      } else {
        copy(record.elements() + run * record.width, data + starts[run], record.width);
      }
    }
    record.write_sizes();
    log->used += bytes;
  }
  if (zeros.width) {
    const Record<T> placed = {log->records + log->used, zeros.runs, zeros.width, true};
    for (int64_t run = 0; run < placed.runs; ++run) placed.starts()[run] = window.start_of(run) + record.width;
    placed.write_sizes();
    log->used += placed.bytes();
  }
}

// The window's offset counts from `base`, which points into the weight.
template <class T, class... Words>
MSCC_INLINE int save_window(Model& model, Log* log, const T* base, int64_t offset, Words... given) {
  if (!is_recording(log)) return kOk;
  const T* const data = static_cast<const T*>(log->data);
  const int64_t words[] = {base - data + offset, Window::word(given)...};
  append_record(model, log, data, {words, 1 + sizeof...(Words)});
  return kOk;
}

}  // namespace undo
}  // namespace
}  // namespace mscc
