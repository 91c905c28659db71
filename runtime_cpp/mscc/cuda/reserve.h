// What ../host/reserve.h does, for the GPU's memory and the pinned memory that copies pass through.
#pragma once

#include "../host/reserve.h"
#include "boundary.h"
#include "resident.h"

namespace mscc {
namespace {
namespace reserve {

// Calls take(level) with the room's level of device memory, which then has so many slots.
template <class Take>
int with_gpu_level(const Room& room, int slot_count, Take take) {
  Table<gpu::Device::Level>& levels = gpu::device_of(room.model()).levels;
  if (!levels.extend(room.depth() + 1) || !levels[room.depth()].slots.extend(slot_count)) return room.model().out_of_memory();
  return take(levels[room.depth()]);
}

inline void open_on_gpu(const Room& room, int64_t arena_bytes, int slot_count) {
  room.note(with_gpu_level(room, slot_count, [&](gpu::Device::Level& level) { return level.arena.reserve(room.model(), arena_bytes); }));
}

__attribute__((noinline)) inline void slot_on_gpu(const Room& room, int number, Size size, const char* where) {
  room.take(size, where, [&](int64_t bytes) {
    return with_gpu_level(room, number + 1, [&](gpu::Device::Level& level) { return level.slots[number].reserve(room.model(), bytes); });
  });
}

__attribute__((noinline)) inline void scratch_on_gpu(const Room& room, Size size, const char* where) {
  room.take(size, where, [&](int64_t bytes) { return gpu::reserve_scratch(room.model(), bytes); });
}

inline void derived_on_gpu(const Room& room, int number, int64_t bytes) { room.note(gpu::OnGpu::reserve(room.model(), number, {0, bytes})); }

// Staging has a limit of its own, so any copy is bounded.
__attribute__((noinline)) inline void stage(const Room& room, Size size) {
  gpu::Device& device = gpu::device_of(room.model());
  room.note(device.staging.reserve(room.model(), static_cast<int64_t>(least(most(size.high, 0), 0x1p53)), device.queue.stream));
}

inline void checks_on_gpu(const Room& room) { room.note(gpu::device_of(room.model()).checks.allocate(room.model())); }

inline void grid_on_gpu(const Room& room, int64_t bytes) { room.note(gpu::reserve_scratch(room.model(), gpu::kPartsBytes + bytes)); }

// Makes room for `map_examples`, if each of `count` examples takes `size` bytes.
__attribute__((noinline)) inline void examples_on_gpu(const Room& room, int team, Size count, Size size, const char* where) {
  const auto teams = static_cast<int64_t>(least(most(count.high, 1), gpu::most_teams(team)));
  room.note(gpu::reserve_scratch(room.model(), gpu::start_of_stretches(teams)));
  room.take(size, where, [&](int64_t bytes) {
    const int64_t stretch = mscc::round_up(bytes, kCacheLine);
    const int64_t total = stretch > gpu::kStretchBudget ? stretch : min(teams * stretch, gpu::kStretchBudget);
    MSCC_TRY(gpu::reserve_scratch(room.model(), gpu::start_of_stretches(teams) + total));
    int64_t& longest = gpu::device_of(room.model()).bytes_per_example;
    longest = max(longest, stretch);
    return int{kOk};
  });
}

}  // namespace reserve
}  // namespace
}  // namespace mscc
