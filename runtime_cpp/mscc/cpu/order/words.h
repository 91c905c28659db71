// Sorts keys, by way of words that hold a key's leading bits above its position.
//
// No two words are equal, so any sort of them is stable. Where a word has no room for a whole key, the runs that agree
// in the leading bits are sorted again by the rest. A word is also a positive, normal double in the same order, since
// every instruction set compares vectors of those, and few compare 64-bit integers.
#pragma once

#include "keys.h"

namespace mscc {
namespace {
namespace cpu {
namespace ordering {

constexpr int kWordLanes = kVectorBytes / 8;
using Words = Vec<double, kWordLanes>;

constexpr int kPayloadBits = 61;
constexpr uint64_t kExponentBit = uint64_t{1} << kPayloadBits;
// The counts of the widest digit, and a cache line for each of its values, stay in the caches.
constexpr int kNarrowDigit = 8, kWideDigit = 11;
constexpr int64_t kMaxBuckets = 1 << kWideDigit;
// Up to this many words, comparing all pairs beats the fixed cost of a radix sort.
constexpr int64_t kMaxCompared = 12 * kWordLanes;
// More words than this leave L2, and so are first split by their leading digit.
constexpr int64_t kMaxCached = 3 << 14;

struct Packing {
  uint64_t low;
  int position_bits, key_bits, dropped_bits;

  Packing(Span span, int position_bits, int most_key_bits)
      : low(span.low),
        position_bits(position_bits),
        key_bits(min(span.bits(), min(most_key_bits, kPayloadBits - position_bits))),
        dropped_bits(span.bits() - key_bits) {}

  // Three passes of a radix sort leave few ties, however long the keys are.
  static Packing for_radix(Span span, int position_bits, int64_t count) {
    return {span, position_bits, count <= kMaxCompared ? kPayloadBits : 32};
  }

  uint64_t word(uint64_t key, uint64_t position) const { return kExponentBit | (key - low) >> dropped_bits << position_bits | position; }
  int64_t position(uint64_t word) const { return word & ((uint64_t{1} << position_bits) - 1); }
};

// The threads that share one row. With several, `counts` has room for kMaxBuckets for each.
struct Team {
  Threads threads = {1, nullptr};
  int tasks = 1;
  int64_t* counts = nullptr;

  template <class Body>
  MSCC_INLINE void share(int64_t count, Body body) const {
    threads.parallel(tasks, [=](int task, int all) { body(task, all == 1 ? Range{0, count} : partition(count, task, all)); });
  }
};

// A word's place is the number of smaller ones.
inline void sort_by_counting(const uint64_t* words, uint64_t* sorted, int64_t count) {
  for (int64_t first = 0; first < count; first += kWordLanes) {
    const int used = lanes_before<kWordLanes>(count - first);
    const auto own = (Words)load<kWordLanes>(words + first, used);
    detail::Signed<Words> places = {};
    for (int64_t i = 0; i < count; ++i) places -= (detail::Signed<Words>)(splat<kWordLanes>(detail::read<double>(words + i)) < own);
    for (int lane = 0; lane < used; ++lane) sorted[places[lane]] = words[first + lane];
  }
}

// Moves the words into the order of one digit, and keeps the order of those that share it.
// `counts` has room for kMaxBuckets for each task. Returns where the words of each digit end.
inline const int64_t* radix_pass(const uint64_t* from, uint64_t* to, int64_t count, int shift, int bits, int64_t* counts, const Team& team) {
  const int64_t buckets = int64_t{1} << bits;
  team.share(count, [=](int task, Range part) {
    int64_t* const own = counts + task * buckets;
    memset(own, 0, buckets * sizeof *own);
    const uint64_t mask = buckets - 1;
    for (int64_t i = part.begin; i < part.end; ++i) ++own[from[i] >> shift & mask];
  });
  for (int64_t bucket = 0, total = 0, end = team.tasks * buckets; bucket < buckets; ++bucket) {
    int64_t at = bucket;
    do {
      const int64_t size = counts[at];
      counts[at] = total;
      total += size;
    } while ((at += buckets) < end);
  }
  team.share(count, [=](int task, Range part) {
    int64_t* const next = counts + task * buckets;
    const uint64_t mask = buckets - 1;
    for (int64_t i = part.begin; i < part.end; ++i) {
      const uint64_t word = from[i];
      to[next[word >> shift & mask]++] = word;
    }
  });
  return counts + (team.tasks - 1) * buckets;
}

inline void settle_ties(const uint64_t* keys, uint64_t* words, uint64_t* spare, int64_t count, Packing packing);

// Sorts words that are in the order of their positions. Returns `words` or `spare`, whichever has the result.
inline uint64_t* sort_words(const uint64_t* keys, uint64_t* words, uint64_t* spare, int64_t count, Packing packing, const Team& team) {
  int64_t counts[kMaxBuckets];
  if (count > kMaxCached && packing.key_bits > kWideDigit) {
    packing.key_bits -= kWideDigit;
    const int shift = packing.position_bits + packing.key_bits;
    const int64_t* const ends = radix_pass(words, spare, count, shift, kWideDigit, team.tasks > 1 ? team.counts : counts, team);
    team.share(count, [=](int, Range part) {
      for (int64_t bucket = 0, begin = 0; begin < part.end; begin = ends[bucket++]) {
        const int64_t size = ends[bucket] - begin;
        if (begin < part.begin || size == 0) continue;
        if (sort_words(keys, spare + begin, words + begin, size, packing, {}) != spare + begin) copy(spare + begin, words + begin, size);
      }
    });
    return spare;
  }
  if (count <= kMaxCompared) {
    sort_by_counting(words, spare, count);
    exchange(words, spare);
  } else {
    for (int done = 0, passes = ceil_div(packing.key_bits, count < kMaxBuckets ? kNarrowDigit : kWideDigit); passes; --passes) {
      const int bits = ceil_div(packing.key_bits - done, passes);
      radix_pass(words, spare, count, packing.position_bits + done, bits, team.tasks > 1 ? team.counts : counts, team);
      exchange(words, spare);
      done += bits;
    }
  }
  if (packing.dropped_bits) settle_ties(keys, words, spare, count, packing);
  return words;
}

// Orders each run of sorted words that differ only in their positions. The keys of a run span fewer bits, so this ends.
inline void settle_ties(const uint64_t* keys, uint64_t* words, uint64_t* spare, int64_t count, Packing packing) {
  for (int64_t begin = 0, end; begin < count; begin = end) {
    for (end = begin + 1; end < count && (words[end] ^ words[begin]) >> packing.position_bits == 0;) ++end;
    const int64_t length = end - begin;
    if (length == 1) continue;
    uint64_t* const run = words + begin;
    Span span;
    for (int64_t i = 0; i < length; ++i) span.include(keys[packing.position(run[i])]);
    if (span.low == span.high) continue;
    const Packing finer = Packing::for_radix(span, packing.position_bits, length);
    for (int64_t i = 0; i < length; ++i) run[i] = finer.word(keys[packing.position(run[i])], packing.position(run[i]));
    if (sort_words(keys, run, spare, length, finer, {}) != run) copy(run, spare, length);
  }
}

// The positions of some keys, in the order of the keys.
struct Order {
  const uint64_t* words;
  Packing packing;

  int64_t operator[](int64_t rank) const { return packing.position(words[rank]); }
};

// `room` holds twice `count` words, and `count` is not zero.
inline Order sort_keys(const uint64_t* keys, int64_t count, Span span, uint64_t* room, const Team& team = {}) {
  const Packing packing = Packing::for_radix(span, bit_width(count - 1), count);
  team.share(count, [=](int, Range part) {
    const Packing own = packing;
    for (int64_t i = part.begin; i < part.end; ++i) room[i] = own.word(keys[i], i);
  });
  return {sort_words(keys, room, room + count, count, packing, team), packing};
}

// Sorts each lane of `count` vectors by Batcher's merge exchange, a sorting network for any count.
inline void sort_lanes(uint64_t* words, int64_t count) {
  const int64_t top = (int64_t{1} << bit_width(count - 1)) / 2;
  for (int64_t bit = top; bit; bit /= 2) {
    for (int64_t reach = top, offset = 0, distance = bit; distance; distance = reach - bit, reach /= 2, offset = bit) {
      // This visits each `i` in which `bit` is as in `offset`.
      for (int64_t step = 0, i; (i = step + (step & -bit) + offset) < count - distance; ++step) {
        uint64_t *const first = words + i * kWordLanes, *const second = first + distance * kWordLanes;
        const Words a = detail::read<Words>(first), b = detail::read<Words>(second);
        detail::write(first, detail::pick<false>(a, b));
        detail::write(second, detail::pick<true>(a, b));
      }
    }
  }
}

}  // namespace ordering
}  // namespace cpu
}  // namespace
}  // namespace mscc
