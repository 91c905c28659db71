// How a package reaches the functions of `support.h`, which may be in another object file.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {

// A weight that no file holds, and the bytes that each of its elements starts with.
struct Transient {
  int number;
  uint64_t fill;
};

// The numbers of a quantized weight's two parts.
struct Quantized {
  int codes, scales;
  const char* layout;
};

// What a library knows about its weights, beyond their types.
struct WeightFacts {
  const bool* is_written;  // By any entry.
  const char* embedded;    // The values of those that are not transient, end to end, or null.
  const Transient* transients = nullptr;
  int transient_count = 0;
  const Quantized* quantized = nullptr;
  int quantized_count = 0;
};

struct Support {
  Threads (*threads)();
  int (*fill)(Model&, const WeightFacts&, const char* path);
  int (*measure)(Model&, const Entry&, const int64_t* dims, int64_t* bytes);
  int (*count)(Model&, int entry, const int64_t* dims, int64_t* counts);
  int (*call)(Model&, int entry, const int64_t* dims, const void* const* tensors, const char* const* names,
              const Sink* sinks, bool on_device);
  int (*get)(Model&, const char* name, void* data, int64_t bytes);
  int (*set)(Model&, const char* name, const void* data, int64_t bytes);
  int (*reset)(Model&);
  int (*load)(Model&, const char* path);
  int (*save)(Model&, const char* header, const char* path);
  const void* (*connect_python)(const void* api);
};

}  // namespace
}  // namespace mscc
