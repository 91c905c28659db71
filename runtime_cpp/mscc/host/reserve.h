// Makes room ahead of time for every call of an entry up to some sizes. `mscc/codegen/reserve.py` writes the callers.
//
// A smaller call may need more of some memory than a larger one, so each size is followed as an interval.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {
namespace reserve {

constexpr double kEndless = __builtin_inf();

constexpr double least(double a, double b) { return a < b ? a : b; }
constexpr double most(double a, double b) { return a > b ? a : b; }

// The values that an integer may take. Doubles cannot overflow, and are exact for any size that fits in memory.
struct Size {
  constexpr Size(double exact) : low(exact), high(exact) {}
  constexpr Size(double low, double high) : low(low), high(high) {}
  double low, high;
};

[[maybe_unused]] constexpr Size unknown = {-kEndless, kEndless};

constexpr Size up_to(Size a) { return {0, most(a.high, 0)}; }
constexpr Size either(Size a, Size b) { return {least(a.low, b.low), most(a.high, b.high)}; }
constexpr Size minimum(Size a, Size b) { return {least(a.low, b.low), least(a.high, b.high)}; }
constexpr Size maximum(Size a, Size b) { return {most(a.low, b.low), most(a.high, b.high)}; }
constexpr Size negative(Size a) { return {-a.high, -a.low}; }
constexpr Size add(Size a, Size b) { return {a.low + b.low, a.high + b.high}; }
constexpr Size subtract(Size a, Size b) { return add(a, negative(b)); }
constexpr Size round_up(Size a, Size b) { return add(a, up_to(b)); }
constexpr Size remainder(Size, Size b) { return either(b, 0); }

constexpr Size multiply(Size a, Size b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return either(either(times(a.low, b.low), times(a.low, b.high)), either(times(a.high, b.low), times(a.high, b.high)));
}

constexpr Size floor_divide(Size a, Size b) {
  if (b.low < 1) return either(a, negative(a));
  return {a.low < 0 ? a.low / b.low - 1 : 0, most(a.high, 0) / b.low};
}

constexpr Size ceil_div(Size a, Size b) { return add(floor_divide(a, b), {0, 1}); }

// One level of a model's working memory. A failure does not stop it, so that what can be reserved is.
class Room {
 public:
  // Calls body(room), and gives the first failure. Running out of memory counts before any other.
  template <class Body>
  static int make(Model& model, Body body) {
    int status = kOk;
    if (model.threads.count > 1) model.threads.run([](void*, int, int) {}, nullptr, model.threads.count);  // Starts them.
    body(Room(model, model, 0, status));
    return status;
  }

  Size threads() const { return {1, double(model_.threads.count)}; }
  Size tasks() const { return {1, double(model_.threads.count * (model_.threads.count == 1 ? 1 : kMaxTasksPerThread))}; }

  void open(int64_t arena_bytes, int slot_count) const {
    check(model_.levels.extend(depth_ + 1) && level().arena.reserve(arena_bytes) && level().slots.extend(slot_count));
  }

  void open_logs(int64_t bytes) const { check(status_ != kOutOfMemory && level().logs.reserve_sparse(bytes)); }

  void slot(int number, Size bytes, const char* where) const {
    if (status_ != kOutOfMemory) fill(level().slots[number], bytes, where);
  }

  void scratch(Size bytes, const char* where) const { fill(model_.scratch, bytes, where); }
  void derived() const { check(model_.derived_memory.reserve(model_.program->derived_bytes)); }

  template <class Body>
  void call(Body body) const {
    body(Room(model_, owner_, depth_ + 1, status_));
  }

  // Makes room where `map_examples` runs them: on this model, or on its workers.
  template <class Body>
  void examples(Body body) const {
    call(body);
    const int count = model_.threads.count;
    if (count == 1 || !check(model_.start_workers(count))) return;
    for (int i = 0; i < count; ++i) body(Room(*model_.workers[i].model, owner_, 0, status_));
  }

  void unbounded(const char* where) const {
    if (!status_) status_ = owner_.fail(kUnbounded, "the entry's sizes do not bound the memory that this needs%s", where);
  }

  // The rest serves memory of other kinds, such as a GPU's.
  Model& model() const { return model_; }
  int depth() const { return depth_; }

  void note(int status) const {
    if (status && status_ != kOutOfMemory) status_ = status;
  }

  // Calls reserve(bytes) with the bound, if there is one. That returns a status.
  template <class Reserve>
  void take(Size bytes, const char* where, Reserve reserve) const {
    if (bytes.high == kEndless) return unbounded(where);
    if (check(bytes.high < 0x1p53)) note(reserve(static_cast<int64_t>(most(bytes.high, 0)) + 1));
  }

 private:
  Room(Model& model, Model& owner, int depth, int& status) : model_(model), owner_(owner), depth_(depth), status_(status) {}

  Model::Level& level() const { return model_.levels[depth_]; }

  bool check(bool has_memory) const {
    if (!has_memory) status_ = owner_.out_of_memory();
    return has_memory;
  }

  __attribute__((noinline)) void fill(Memory& memory, Size bytes, const char* where) const {
    take(bytes, where, [&](int64_t bound) { return memory.reserve(bound) ? int{kOk} : owner_.out_of_memory(); });
  }

  Model &model_, &owner_;
  const int depth_;
  int& status_;
};

}  // namespace reserve

// What this file is being compiled for.
#if defined(__AVX512BW__)
constexpr const char* kInstructionSet = "avx512";
#elif defined(__AVX2__)
constexpr const char* kInstructionSet = "avx2";
#elif defined(__x86_64__)
constexpr const char* kInstructionSet = "sse2";
#elif defined(__aarch64__)
constexpr const char* kInstructionSet = "neon";
#else
constexpr const char* kInstructionSet = "generic";
#endif

// A program as it is built for one instruction set.
struct Variant {
  const char* instruction_set;
  const Program* program;
  int (*reserve)(Model& model, int entry, const int64_t* dims);
};

}  // namespace
}  // namespace mscc
