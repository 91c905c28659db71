// A model in a block of the caller's: this header, then the state, then a stack of frames whose sizes the compiler knows.
#pragma once

#include "../core/program.h"

#ifdef MSCC_NO_ERROR_TEXTS
#define MSCC_TEXT(text) ""
#else
#define MSCC_TEXT(text) text
#endif

namespace mscc {
namespace {

// `mscc/codegen/freestanding/memory.py` lays the block out by these.
constexpr int kAlignment = 8, kHeaderBytes = 48;

struct Model {
  char *top, *end;
  const int32_t* weight_offsets;
  const Site* sites;
  const Sink* sinks;
  const char* error;

  char* state() { return reinterpret_cast<char*>(this) + kHeaderBytes; }

  template <class T>
  MSCC_INLINE T* weight(int number) {
    return reinterpret_cast<T*>(state() + weight_offsets[number]);
  }

  MSCC_INLINE int fail(Status status, const char* text) {
    error = text;
    return status;
  }

  MSCC_INLINE int out_of_memory() { return fail(kOutOfMemory, MSCC_TEXT("out of memory")); }

  MSCC_INLINE int bad_index(bool, unsigned long long, long long, const char* text) { return fail(kBadIndex, text); }

  // Scratch lies above the innermost frame.
  MSCC_INLINE int reserve_scratch(int64_t bytes) { return static_cast<uint64_t>(bytes) <= size_t(end - top) ? kOk : out_of_memory(); }

  template <class T>
  MSCC_INLINE T* scratch_at(Offset offset) const {
    return reinterpret_cast<T*>(top + offset);
  }
};
static_assert(sizeof(Model) <= kHeaderBytes);

// One call's hold on the model's memory.
class Frame {
 public:
  MSCC_INLINE explicit Frame(Model& model) : model_(model), arena_(model.top) {}
  MSCC_INLINE ~Frame() { model_.top = arena_; }

  MSCC_INLINE int open(Offset bytes, int /* slot_count */) {
    MSCC_TRY(model_.reserve_scratch(bytes));
    model_.top += bytes;
    return kOk;
  }

  template <class T>
  MSCC_INLINE T* at(Offset offset) const {
    return reinterpret_cast<T*>(arena_ + offset);
  }

 private:
  Model& model_;
  char* const arena_;
};

// Checks that a tensor of run-time sizes fits the room that the compiler's bounds gave it.
template <class... Sizes>
int check_room(Model& model, int64_t capacity, int64_t element_bytes, Sizes... sizes) {
  const int64_t shape[] = {1, sizes...};
  const auto bytes = static_cast<uint64_t>(checked_bytes(element_bytes, shape, 1 + sizeof...(sizes)));
  return bytes <= static_cast<uint64_t>(capacity) ? kOk : model.out_of_memory();
}

MSCC_INLINE int raise_error(Model& model, int site) { return model.fail(model.sites[site].status, model.sites[site].text); }

template <class Body>
MSCC_INLINE int map_examples(Model& model, int64_t count, Body body) {
  for (int64_t i = 0; i < count; ++i) MSCC_TRY(body(model, i));
  return kOk;
}

}  // namespace
}  // namespace mscc
