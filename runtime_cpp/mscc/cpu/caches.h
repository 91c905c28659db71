// The sizes of the processor's caches, where the C library knows them.
#pragma once

#include <unistd.h>

#include "../host/threads.h"

namespace mscc {
namespace {

inline Threads with_own_caches(Threads threads) {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) threads.cache_bytes = static_cast<int>(min(bytes, 1 << 30));
#endif
  return threads;
}

}  // namespace
}  // namespace mscc
