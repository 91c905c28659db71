// The parts of a package's library that are the same for every program. `mscc compile` builds each once, beside the
// program, and keeps it in the cache. The folder's own CMake project builds everything as one file instead.
// A `@jit` function links the float64 GEMM from here too.
#define MSCC_PART extern "C" __attribute__((visibility("hidden"))) void* const

#ifdef MSCC_PART_GEMM
#include "mscc/cpu/gemm/gemm.h"
MSCC_PART mscc_float_gemm = reinterpret_cast<void*>(mscc::matmul::multiply<float>);
#elif defined(MSCC_PART_DOUBLE_GEMM)
#include "mscc/cpu/gemm/gemm.h"
MSCC_PART mscc_double_gemm = reinterpret_cast<void*>(mscc::matmul::multiply<double>);
#else
#include "mscc/host/support.h"
MSCC_PART mscc_support = const_cast<mscc::Support*>(&mscc::kSupport);
#endif
