// A block's dynamic shared memory, whose size its launch gives, and asynchronous copies into it.
//
// All access goes through these functions, so that the emulator sees it. Before sm_80 a copy is done at once.
#pragma once

#include "team.h"

namespace mscc {
namespace {
namespace gpu {

// Counts bytes. The block's memory starts at a multiple of 128.
using SharedAddress = uint32_t;

MSCC_DEVICE SharedAddress shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(128) char dynamic_shared[];
  return __cvta_generic_to_shared(dynamic_shared);
#else
  return 0;
#endif
}

// T has at most 16 bytes, and the address is a multiple of its size.
template <class T>
MSCC_DEVICE T load_shared(SharedAddress at) {
#ifdef __CUDACC__
  return *static_cast<const T*>(__cvta_shared_to_generic(at));
#else
  T value;
  memcpy(&value, emulator::dynamic_shared.access(at, sizeof(T), false), sizeof(T));
  return value;
#endif
}

template <class T>
MSCC_DEVICE void store_shared(SharedAddress at, T value) {
#ifdef __CUDACC__
  *static_cast<T*>(__cvta_shared_to_generic(at)) = value;
#else
  memcpy(emulator::dynamic_shared.access(at, sizeof(T), true), &value, sizeof(T));
#endif
}

// Starts to copy 4, 8 or 16 bytes, which are aligned to their number. Only the first `valid` are read, and the rest
// become zeros.
template <int Bytes>
MSCC_DEVICE void copy_async(SharedAddress to, const void* from, int valid = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
#if __CUDA_ARCH__ >= 800
  const size_t global = __cvta_generic_to_global(from);
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global), "n"(Bytes), "r"(valid) : "memory");
  }
#else
  using Words = Vec<uint32_t, Bytes / 4>;
  const Words* const source = aligned_as<const Words>(from);
  if (valid == Bytes) {
    store_shared(to, *source);
  } else {
    store_shared(to, Words{});
    for (int i = 0; i < valid; ++i) store_shared(to + i, static_cast<const char*>(from)[i]);
  }
#ifndef __CUDACC__
  emulator::dynamic_shared.start_copy(to, Bytes);
#endif
#endif
}

// Makes one group of the copies that this thread has started since the last.
MSCC_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#elif !defined(__CUDACC__)
  emulator::dynamic_shared.commit();
#endif
}

// Waits for all but this thread's latest `Pending` groups. Other threads see them only after a barrier.
template <int Pending>
MSCC_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#elif !defined(__CUDACC__)
  emulator::dynamic_shared.wait(Pending);
#endif
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
