// How a generated library describes itself. `mscc/runtime/native.py` mirrors the types that Python reads.
#pragma once

#include "base.h"

#define MSCC_TRY(...)                                    \
  do {                                                   \
    if (const int status = (__VA_ARGS__)) return status; \
  } while (false)

namespace mscc {
namespace {

// The same numbers as the status codes of the C API.
enum Status : int {
  kInterrupted = -1,  // Only in a call from Python.
  kOk = 0,
  kBadArgument = 1,
  kOutOfMemory = 2,
  kBadIndex = 3,
  kRaised = 4,
  kBadFile = 5,
  kTooDeep = 6,
  kWrongCpu = 7,
  kDeviceError = 8,
  kTooManyIterations = 9,
  kTooSmall = 10,
  kUnbounded = 11,
  kCommunication = 12,
};

// An element type. The kind is NumPy's: 'b', 'i', 'u', 'f' or 'c', and 'V' for bfloat16.
struct Format {
  char kind;
  int8_t bytes;

  int alignment() const { return kind == 'c' ? bytes / 2 : bytes; }
};

// How a package holds a weight that only GEMMs read: as their packed right operand, of `depth` by `cols`.
struct Packing {
  int64_t depth, cols, bytes;
  // The weight is a line for each step of the depth, or else for each column. A column's line may be the transpose of
  // its steps, as a filter has its taps innermost.
  bool has_column_lines;
  int64_t taps;
  // Moves some lines into `packed`, or out of it. The first is a multiple of kLineGrain. Threads move different lines at once.
  void (*pack)(const Packing&, Range lines, const void* plain, void* packed);
  void (*unpack)(const Packing&, Range lines, const void* packed, void* plain);

  static constexpr int64_t kLineGrain = 32;
  int64_t line_count() const { return has_column_lines ? cols : depth; }
};

// In a signature's shape, a negative size `~i` stands for run-time dim `i`. A null shape depends on data.
struct TensorSpec {
  const char* name;
  Format format;
  int rank;
  const int64_t* shape;
  bool on_device = false;  // Whether the program wants it in the GPU's memory.
  const Packing* packing = nullptr;
};

// A row-major tensor that generated code shows to the outside.
struct View {
  const void* data;
  Format format;
  int rank;
  const int64_t* shape;
};

// Where a C caller wants an output whose size depends on data.
struct Sink {
  const char* name;
  void* data;
  int64_t capacity;  // In elements.
  int64_t* shape;
};

// Returns the number of bytes in a tensor, or -1 if a size is negative or the product overflows.
inline int64_t checked_bytes(int64_t element, const int64_t* shape, int rank) {
  bool overflow = false, empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) return -1;
    empty |= shape[axis] == 0;
    overflow |= __builtin_mul_overflow(element, shape[axis], &element);
  }
  return empty ? 0 : overflow ? -1 : element;
}

inline int64_t bytes_of(const TensorSpec& spec) { return checked_bytes(spec.format.bytes, spec.shape, spec.rank); }

// A place where the program prints, raises or calls Python. In `text`, {i} shows operand `i`, and {{ is a brace.
// {i:...} shows it in a format, which `number_format.h` reads.
struct Site {
  const char* text;
  const char* error_type;  // Null unless it raises.
  const char* where;
  Status status = kRaised;
};

struct Model;

struct Entry {
  int dim_count, input_count, output_count;
  bool may_run_long;
  const TensorSpec* tensors;  // Inputs, then outputs.
  // Writes the sizes of all outputs that have a shape, end to end.
  void (*output_sizes)(const int64_t* dims, int64_t* sizes);
  int (*run)(Model& model, const int64_t* dims, void* const* tensors);
};

// Writes the number of bytes in each input and output, as `checked_bytes` gives it. `sizes` has room for the sizes
// of all the outputs.
inline void measure_arguments(const Entry& entry, const int64_t* dims, int64_t* sizes, int64_t* bytes) {
  entry.output_sizes(dims, sizes);
  for (int i = 0; i < entry.input_count + entry.output_count; ++i) {
    const TensorSpec& spec = entry.tensors[i];
    bytes[i] = spec.shape ? spec.format.bytes : 0;
    for (int axis = 0; spec.shape && axis < spec.rank; ++axis) {
      const int64_t size = i >= entry.input_count ? max(*sizes++, 0) : spec.shape[axis] < 0 ? dims[~spec.shape[axis]] : spec.shape[axis];
      if (bytes[i] >= 0) bytes[i] = checked_bytes(bytes[i], &size, 1);
    }
  }
}

struct Program {
  const Entry* entries;
  const TensorSpec* weights;
  int weight_count, derived_count;
  const Site* sites;
  int64_t derived_bytes = 0;
};

}  // namespace
}  // namespace mscc
