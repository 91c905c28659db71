// Decides how a product is computed: where B is read from, how many threads take part, and how it is cut up.
//
// The result is cut into blocks that need nothing from each other, so there are no barriers. A block goes through k
// in passes. In each, its part of B stays in L2 while a few rows of A at a time stay in L1 and sweep across it.
// Where that part would take more than half of L2, the block is done in narrower slabs,
// which changes no sum's order.
#pragma once

#include "../../host/memory.h"
#include "../../host/threads.h"
#include "pack.h"

namespace mscc {
namespace {
namespace matmul {

constexpr int64_t kFarBytes = 256 << 10;   // A larger B is taken to come from beyond L2.
constexpr int64_t kPassDepth = 512;        // A tile's rows of A fit L1, and short sums keep a long k accurate.
constexpr int64_t kDotDepth = 2048;        // The same for dot products, which spread their terms over many lanes.
constexpr int64_t kBlockRowBytes = 1024;   // Wide enough to repay fetching A.
constexpr int64_t kBlockRows = 1024;       // Tall enough to repay packing B, and bounds the scratch for C.
constexpr int64_t kFewestCols = 64;        // Epilogues that stream other arrays need long rows.
constexpr int64_t kStripRows = 4 * kTileRows;  // What an epilogue gets at once: at most 24 KB, so still near L1.

constexpr int64_t kFewRows = 2 * kTileRows;  // These read B too few times to repay packing it.
constexpr int64_t kDotRows = 3;              // Up to here, dot products beat transposing B.
constexpr int64_t kDotDepthPerRow = 8;       // So they do for more rows that are long enough to repay their last sums.
constexpr int64_t kNarrowDotRows = 8;        // Beyond this, packing narrow codes beats decoding them for dot products.
constexpr int64_t kNearBytes = 16 << 10;     // An operand that spans no more stays in L1, whatever its strides.
constexpr int64_t kStagingPanels = 3;        // From here, A is read often enough to repay gathering it.

// A large B that is read in place comes from far away, and prefetchers follow only a few long rows at a time.
constexpr int64_t kStreamDepth = 16;
constexpr int64_t kStreamRowBytes = 4096;

// Costs count multiply-adds, of which a core does about fifty in a nanosecond.
constexpr int64_t kFetchCost = 4;       // Bringing in one element of an operand.
constexpr int64_t kPackCost = 8;        // The same, and packing it.
constexpr double kTaskCost = 150'000;   // Repays a fork, a join and moving the operands to another core.
constexpr double kClaimCost = 16e6;     // Blocks this long gain more from balance than from cache affinity.
constexpr int64_t kClaimsPerTask = 4;
constexpr int64_t kSlicedElements = 8192;  // A result this small has too few blocks, so threads share k instead.
constexpr int64_t kSliceDepth = 128;       // For each slice, as the slices are added up by one thread.

// Blocks start at multiples of this, which suits both the main tile and an epilogue's vectors.
template <class T>
constexpr int64_t kColGrain = max(16, kTilePanels * kPanel<T>);

// Each tile of any height then has the columns that it would have in the whole block.
template <class T>
constexpr int64_t kSlabGrain = max(16, widest_panels(1) * kPanel<T>);

enum class Source { kPrepacked, kRepacked, kInPlace, kDots, kNarrow };

struct Plan {
  Source source;
  bool has_dots;  // B's columns are contiguous, and each result is one dot product.
  int tasks;
  bool sliced;   // Each task computes the whole result over its own part of k.
  bool claimed;  // Tasks take blocks as they come free, rather than a fixed share.
  int64_t row_parts, col_parts;
  int64_t rows, cols, depth;  // Bounds on a slab and on a pass. `cols` is a whole number of panels.
};

constexpr int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

// Division is a noticeable part of a tiny product, and there the divisor is 1.
MSCC_INLINE int64_t part_size(int64_t size, int64_t parts, int64_t grain) {
  const int64_t units = ceil_div(size, grain);
  return (parts == 1 ? units : ceil_div(units, parts)) * grain;
}

MSCC_INLINE int64_t parts_needed(int64_t size, int64_t most) { return size <= most ? 1 : ceil_div(size, most); }

MSCC_INLINE Range part(int64_t size, int64_t index, int64_t parts, int64_t grain) {
  if (parts == 1) return {0, size};
  const int64_t units = ceil_div(size, grain);
  return {units * index / parts * grain, min(size, units * (index + 1) / parts * grain)};
}

template <class T>
MSCC_INLINE bool is_near(int64_t count, int64_t stride) {
  return count * magnitude(stride) <= kNearBytes / int64_t{sizeof(T)};
}

template <class T>
MSCC_INLINE int64_t depth_grain(const Matmul<T>& p) {
  return p.a_prologue.narrow || p.b_prologue.narrow ? kDecodeBlock : kPanel<T>;
}

template <class T>
MSCC_INLINE Source choose_source(const Matmul<T>& p) {
  if (p.packed_b) return Source::kPrepacked;
  if (p.b_prologue.narrow && p.m <= kDotRows) return Source::kNarrow;
  if (p.b_prologue.narrow && p.b_prologue.transposed && p.m > kNarrowDotRows) return Source::kRepacked;
  const bool has_stored_rows = p.a.col_stride == 1 && !p.a_prologue.fill;
  const bool has_long_rows = has_stored_rows && p.m <= kStripRows && p.k >= max(p.m, kPanel<T>) * kDotDepthPerRow;
  const bool has_few_rows = p.m <= kDotRows && p.k >= kPanel<T>;
  const bool is_computed = p.b_prologue.fill;
  if ((is_computed ? p.b_prologue.transposed : p.b.row_stride == 1) && (has_few_rows || has_long_rows)) return Source::kDots;
  if (is_computed) return !p.b_prologue.transposed && p.m <= kStripRows ? Source::kInPlace : Source::kRepacked;
  if (p.b.col_stride == 1 && (p.m <= kFewRows || is_near<T>(p.k, p.b.row_stride))) return Source::kInPlace;
  return Source::kRepacked;
}

template <class T>
MSCC_INLINE double product_cost(const Matmul<T>& p) {
  return double(max(p.m, kFetchCost)) * round_up(p.n, kPanel<T>) * (p.k + 1) * (sizeof(T) / 4);
}

// Each further thread makes the fork and the join longer, so it has to bring more work than the last.
MSCC_INLINE int choose_tasks(double cost, int threads) {
  int tasks = 1;
  while (tasks < threads && cost >= kTaskCost * (tasks + 1) * (tasks + 7) / 8) ++tasks;
  return tasks;
}

// Refines the plan's grid into the one that finishes soonest when each task takes `turns` blocks or more.
template <class T>
void choose_grid(Plan& plan, const Matmul<T>& p, int64_t batches, int64_t turns) {
  const int64_t fewest_rows = plan.row_parts, fewest_cols = plan.col_parts;
  const int64_t most_rows = min(fewest_rows + plan.tasks * turns - 1, ceil_div(p.m, kTileRows));
  const int64_t most_cols = max(fewest_cols, p.n / max(kFewestCols, kColGrain<T>));
  const int64_t b_cost = plan.source == Source::kRepacked ? kPackCost : kFetchCost;
  int64_t best = INT64_MAX;
  MSCC_ROLLED for (int64_t row_parts = fewest_rows; row_parts <= most_rows; ++row_parts) {
    const int64_t bands = batches * row_parts;
    const int64_t slots = max(turns, ceil_div(bands * fewest_cols, plan.tasks)) * plan.tasks;
    const int64_t col_parts = min(slots / bands, most_cols);
    const int64_t rows = part_size(p.m, row_parts, kTileRows), cols = part_size(p.n, col_parts, kColGrain<T>);
    const int64_t waves = max(turns, ceil_div(bands * col_parts, plan.tasks));
    const int64_t cost = waves * (rows * cols + kFetchCost * rows + b_cost * cols);
    if (cost >= best) continue;
    best = cost;
    plan.row_parts = row_parts;
    plan.col_parts = col_parts;
  }
}

template <class T>
MSCC_INLINE void share_out(Plan& plan, const Matmul<T>& p, int64_t batches, double cost) {
  // Dot products stream whole columns, so they are cut in k only for want of columns.
  if (batches == 1 && p.m * p.n <= kSlicedElements && !(plan.has_dots && p.n >= plan.tasks * kFewestCols)) {
    int slices = 1;
    while (slices < plan.tasks && p.k >= kSliceDepth * (slices + 1) * (slices + 1)) ++slices;
    plan.sliced = slices == plan.tasks || slices > ceil_div(p.m, kTileRows) * max(1, p.n / kFewestCols);
    if (plan.sliced) {
      plan.tasks = slices;
      return;
    }
  }
  plan.claimed = cost >= kClaimCost * kClaimsPerTask * plan.tasks;
  choose_grid(plan, p, batches, plan.claimed ? kClaimsPerTask : 1);
  plan.tasks = min(plan.tasks, batches * plan.row_parts * plan.col_parts);
}

// Whether one call of the kernels on one thread does it all, in which case planning would take about as long.
template <class T>
MSCC_INLINE bool is_one_sweep(const Matmul<T>& p, int threads) {
  const bool fits = p.m > 0 && p.m <= kTileRows && p.k > 0 && p.k <= kPassDepth && !p.batch_rank && !p.a_prologue.fill && !p.b_prologue.fill;
  const bool whole_panels = p.n > 0 && p.n % kPanel<T> == 0 && p.n <= kBlockRowBytes / int64_t{sizeof(T)};
  return fits && whole_panels && (p.packed_b || p.b.col_stride == 1) && choose_tasks(product_cost(p), threads) == 1;
}

template <class T>
MSCC_INLINE Plan make_plan(const Matmul<T>& p, int64_t batches, const Threads& threads) {
  constexpr int64_t kSize = sizeof(T);
  Plan plan = {};
  plan.source = choose_source(p);
  const int64_t row_bytes = p.n * kSize;
  const bool has_dots = plan.has_dots = plan.source == Source::kDots || (plan.source == Source::kNarrow && p.b_prologue.transposed);
  const bool streams = (plan.source == Source::kInPlace || (plan.source == Source::kNarrow && !has_dots)) && row_bytes > kBlockRowBytes && p.k * row_bytes > kFarBytes;
  plan.row_parts = parts_needed(p.m, kBlockRows);
  plan.col_parts = parts_needed(p.n, (streams ? kStreamRowBytes : kBlockRowBytes) / kSize);

  const double cost = batches * product_cost(p);
  plan.tasks = choose_tasks(cost, threads.count);
  if (plan.tasks > 1) share_out(plan, p, batches, cost);

  plan.rows = part_size(p.m, plan.row_parts, kTileRows);
  plan.cols = part_size(p.n, plan.col_parts, kColGrain<T>);
  int64_t deepest = has_dots ? kDotDepth : streams ? kStreamDepth : kPassDepth;
  // An A that is not read along its rows is gathered anew for each slab, so slabs are better wide than deep.
  if (p.m > kFewRows && !has_dots && p.a.col_stride != 1 && plan.cols * kSize > kBlockRowBytes / 2) deepest /= 2;
  if (p.b_prologue.fill && plan.source != Source::kRepacked && plan.source != Source::kNarrow) {  // What the prologue writes stays near.
    deepest = max(kStreamDepth, kNearBytes / kSize / (plan.source == Source::kDots ? kDotColumns : plan.cols));
  }
  plan.depth = p.k <= deepest ? p.k : part_size(p.k, ceil_div(p.k, deepest), depth_grain(p));
  if (const int64_t room = threads.cache_bytes / 2; p.m > kStripRows && plan.depth * plan.cols * kSize > room) {
    plan.cols = min(plan.cols, max(kSlabGrain<T>, round_down(room / kSize / plan.depth, kSlabGrain<T>)));
  }
  return plan;
}

}  // namespace matmul
}  // namespace
}  // namespace mscc
