// Spreads seeds over the counters of the default generator, so that near ones start distant sequences.
#pragma once

#include "base.h"

namespace mscc {
namespace {

// SplitMix64's output function.
inline uint64_t mixed(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace
}  // namespace mscc
