// Carries out a plan: hands blocks to threads, feeds the kernels, and delivers what is finished.
#pragma once

#include "plan.h"
#include "view.h"

namespace mscc {
namespace {
namespace matmul {

// Where the result goes: into the row-major array `c` if there is one, and otherwise to `epilogue`.
template <class T>
struct Output {
  T* c;
  void (*epilogue)(void* closure, const Tile<T>& tile);
  void* closure;
};

// What all tasks share.
template <class T>
struct Job {
  Matmul<T> product;
  Output<T> output;
  int64_t batches;
  bool flipped;   // A column result is being computed as a row, from the swapped and transposed operands.
  bool shares_b;  // The caller packed B, so the batch's strides for it mean nothing.
  Plan plan;
  T* scratch;
  int64_t a_room, b_room, c_room;  // Each task's scratch, in elements and in this order.
  int64_t next_block;
};

// The innermost loops for one kind of step. The driver for 32-bit integers calls them through this, so it serves all kinds.
template <class T>
struct Kernels {
  void (*sweep)(const Sweep<T>&, int rows, int64_t cols);
  decltype(&dot_columns<1, T>) dots[kDotRows];  // By the number of rows, from 1.
  bool commutes;
};

// One block, with its operands moved to its corner.
template <class T>
struct Block {
  Range rows, cols;  // Within the whole result.
  Operand<T> a, b;
  T* c;  // The result array, or null for the epilogue.
  T *a_scratch, *b_scratch, *c_scratch;
  const Kernels<uint32_t>* kernels;
};

constexpr int64_t length(Range range) { return range.end - range.begin; }

template <class T>
__attribute__((noinline)) void deliver(const Job<T>& job, T* c, const Tile<T>& tile) {
  constexpr int L = kLanes<T>;
  const int64_t n = job.product.n, cols = length(tile.cols);
  for (int64_t row = tile.rows.begin; row < tile.rows.end && (c || job.flipped); ++row) {
    const T* const from = tile.data + (row - tile.rows.begin) * tile.stride;
    const int64_t first = row * n + tile.cols.begin;
    if (c) {
      int64_t col = 0;
      MSCC_ROLLED for (; col + L <= cols; col += L) store(c + first + col, load<L>(from + col));
      MSCC_ROLLED for (; col < cols; ++col) c[first + col] = from[col];
    } else {
      job.output.epilogue(job.output.closure, {{first, first + cols}, {0, 1}, from, 1});
    }
  }
  if (!c && !job.flipped) job.output.epilogue(job.output.closure, tile);
}

// Rows for the next tile. The last two share evenly, as a tile with very few rows is slow.
constexpr int next_tile_rows(int64_t left) {
  return left <= kTileRows ? left : left < 2 * kTileRows ? (left + 1) / 2 : kTileRows;
}

// B for one pass. In place, a last panel that is not full would overrun its rows, so that one is packed as `edge`.
template <class T>
struct Pass {
  int64_t first, depth;
  Panels<T> body, edge;
  int64_t body_cols, edge_cols;
  int64_t next;  // How far it is from a packed weight's part in this pass to that in the next.
};

template <class T>
MSCC_INLINE Pass<T> begin_pass(const Job<T>& job, const Block<T>& block, int64_t first, int64_t depth) {
  constexpr int P = kPanel<T>;
  const int64_t cols = length(block.cols), k = job.product.k;
  Pass<T> pass = {first, depth, {}, {}, cols, 0, 0};
  if (job.plan.source == Source::kPrepacked) {
    pass.body = {job.product.packed_b + block.cols.begin * k + first * P, P, k * P};
    if (k * job.product.n * int64_t{sizeof(T)} > kFarBytes) pass.next = first + depth < k ? depth * P : cols * k - first * P;
  } else if (job.plan.source == Source::kRepacked && block.b.is_computed()) {
    pass.body = pack_computed(block.b, first, depth, cols, block.b_scratch);
  } else if (job.plan.source == Source::kRepacked || job.plan.source == Source::kInPlace) {
    const Matrix<T> b = block.b.part(first, 0, depth, cols, block.b_scratch, P);
    pass.body = job.plan.source == Source::kRepacked ? pack_panels(b, depth, cols, block.b_scratch) : Panels<T>{b.data, b.row_stride, P};
    if (job.plan.source == Source::kInPlace && cols % P && !block.b.is_computed()) {
      pass.body_cols -= pass.edge_cols = cols % P;
      pass.edge = pack_panels(corner(b, 0, pass.body_cols), depth, pass.edge_cols, block.b_scratch);
    }
  }
  return pass;
}

template <class T, class Step>
__attribute__((noinline)) void sweep_rows(const Sweep<T>& sweep, int rows, int64_t cols) {
  if (rows < kTileRows) multiply_panels<T, Step>(sweep, rows, ceil_div(cols, kPanel<T>));
  else if (sweep.step_offsets) multiply_vectors<T, Step, true>(sweep, ceil_div(cols, kLanes<T>));
  else multiply_vectors<T, Step, false>(sweep, ceil_div(cols, kLanes<T>));
}

template <class T, class Step>
constexpr Kernels<T> kKernels = {sweep_rows<T, Step>, {dot_columns<1, T, Step>, dot_columns<2, T, Step>, dot_columns<kDotRows, T, Step>},
                                 __is_same(Step, MultiplyAdd)};

template <class T>
MSCC_INLINE const Kernels<T>& kernels_for(const Kernels<uint32_t>* chosen) {
  if constexpr (__is_same(T, uint32_t)) return *chosen;
  else return kKernels<T, MultiplyAdd>;
}

// Lists the offsets of some rows of a block's A, or of some of its steps, if A is a view.
template <class T>
MSCC_INLINE void list_offsets(const Operand<T>& a, bool of_rows, int64_t first, int64_t count, int64_t* offsets) {
  const Prologue& prologue = *a.prologue;
  if (!prologue.view || count == 0) return;
  const bool of_lines = of_rows != prologue.transposed;
  list_offsets(*prologue.view, of_lines, first + (of_lines ? a.offset / prologue.width : a.offset % prologue.width), count, offsets);
}

// `step_offsets` are those of this pass, if A is a view.
template <class T>
MSCC_INLINE void multiply_strip(const Block<T>& block, const Pass<T>& pass, const int64_t* step_offsets, Range strip, T* c,
                                int64_t c_row, bool accumulate) {
  const IndexedView* const view = block.a.prologue->view;
  const bool stage = block.a.matrix.row_stride == 1 && !block.a.is_computed() && pass.body_cols > (kStagingPanels - 1) * kPanel<T> &&
                     !is_near<T>(pass.depth, block.a.matrix.col_stride);
  int64_t row_offsets[kStripRows];
  list_offsets(block.a, true, strip.begin, length(strip), row_offsets);
  for (int64_t row = strip.begin; row < strip.end;) {
    const int rows = view ? min(strip.end - row, kTileRows) : next_tile_rows(strip.end - row);
    const int64_t* const own_offsets = row_offsets + (row - strip.begin);
    const bool is_indexed = view && rows == kTileRows;
    Matrix<T> a;
    if (view) {
      a = {static_cast<const T*>(view->data), 0, 0};
      if (!is_indexed) a = gather_rows(a.data, own_offsets, rows, step_offsets, pass.depth, block.a_scratch);
    } else {
      a = block.a.part(row, pass.first, rows, pass.depth, block.a_scratch);
      if (stage) a = stage_rows(a, rows, pass.depth, block.a_scratch);
    }
    Sweep<T> sweep = {a.data, a.row_stride, a.col_stride, pass.body, c, c_row, pass.depth, accumulate};
    if (is_indexed) {
      sweep.row_offsets = own_offsets;
      sweep.step_offsets = step_offsets;
    }
    if (pass.next) {  // Each sweep fetches its share of what the next pass will read.
      constexpr int64_t kRowBytes = kPanel<T> * sizeof(T);
      sweep.ahead = pass.next * sizeof(T) + pass.depth * kRowBytes * row / length(block.rows);
      sweep.ahead_step = ceil_div(kRowBytes * rows, length(block.rows));
    }
    kernels_for<T>(block.kernels).sweep(sweep, rows, pass.body_cols);
    if (pass.edge_cols) {
      sweep.b = pass.edge;
      sweep.c += pass.body_cols;
      kernels_for<T>(block.kernels).sweep(sweep, rows, pass.edge_cols);
    }
    row += rows;
    c += rows * c_row;
  }
}

// The same for a block of one strip, when B's columns are contiguous, or when B is narrow.
template <class T>
MSCC_INLINE void thin_strip([[maybe_unused]] Source source, const Block<T>& block, const Pass<T>& pass, T* c, int64_t c_row, bool accumulate) {
  const int64_t rows = length(block.rows), cols = length(block.cols);
  // A computed operand that is not contiguous must not lie where its copy goes.
  Matrix<T> a = block.a.part(0, pass.first, rows, pass.depth, block.a_scratch + kDotRows * pass.depth);
  if (a.col_stride != 1) {
    for (int64_t row = 0; row < rows; ++row) {
      T* const to = block.a_scratch + row * pass.depth;
      MSCC_ROLLED for (int64_t step = 0; step < pass.depth; ++step) to[step] = *corner(a, row, step).data;
    }
    a = {block.a_scratch, pass.depth, 1};
  }
  if constexpr (__is_same(T, float)) {
    if (source == Source::kNarrow) {
      const NarrowArray& b = *block.b.prologue->narrow;
      return b.multiply(b, {a, rows, block.b.offset + pass.first * block.b.matrix.row_stride, pass.depth, cols, c, c_row, accumulate});
    }
  }
  for (int64_t col = 0; col < cols; col += kDotColumns) {
    const Matrix<T> b = block.b.part(pass.first, col, pass.depth, min(kDotColumns, cols - col), block.b_scratch);
    for (int64_t row = 0, taken; row < rows; row += taken) {
      taken = rows - row == 4 ? 2 : min(rows - row, kDotRows);
      const auto dots = kernels_for<T>(block.kernels).dots[taken - 1];
      dots(corner(a, row, 0), b.data, b.col_stride, min(kDotColumns, cols - col), pass.depth, c + row * c_row + col, c_row, accumulate);
    }
  }
}

// Sums over `steps` of k. Kernels write whole panels, so a ragged block goes through scratch as an epilogue's does.
template <class T>
MSCC_INLINE void compute_block(const Job<T>& job, const Block<T>& block, Range steps) {
  const Plan& plan = job.plan;
  const int64_t rows = length(block.rows), n = job.product.n;
  const bool direct = block.c && length(block.cols) % kPanel<T> == 0;
  const bool is_thin = plan.source == Source::kDots || plan.source == Source::kNarrow;
  const bool one_pass = length(steps) <= plan.depth;
  const int64_t c_row = direct ? n : plan.cols;
  T* const c = direct ? block.c + block.rows.begin * n + block.cols.begin : block.c_scratch;

  int64_t first = steps.begin;
  do {  // One pass even when k is 0, to write the zeros.
    const Pass<T> pass = begin_pass(job, block, first, min(plan.depth, steps.end - first));
    const bool accumulate = first > steps.begin;
    int64_t step_offsets[kPassDepth];
    if (!is_thin) list_offsets(block.a, false, first, pass.depth, step_offsets);
    first += pass.depth;
    for (int64_t row = 0; row < rows; row += kStripRows) {
      const Range strip = {row, min(row + kStripRows, rows)};
      T* const sums = direct || !one_pass ? c + row * c_row : c;
      if (is_thin) thin_strip(plan.source, block, pass, sums, c_row, accumulate);
      else multiply_strip(block, pass, step_offsets, strip, sums, c_row, accumulate);
      if (direct || first < steps.end) continue;
      const Range finished = {block.rows.begin + strip.begin, block.rows.begin + strip.end};
      deliver(job, block.c, {finished, block.cols, sums, c_row});
    }
  } while (first < steps.end);
}

// Points `block` at block number `index`. Blocks are numbered by batch, then by column part, then by row part.
template <class T>
MSCC_INLINE void locate(const Job<T>& job, int64_t index, Block<T>& block) {
  const Matmul<T>& p = job.product;
  const auto take_digit = [&index](int64_t base) MSCC_LAMBDA {
    if (base == 1) return int64_t{0};
    const int64_t digit = index < base ? index : index % base;
    index = index < base ? 0 : index / base;
    return digit;
  };
  const Range rows = part(p.m, take_digit(job.plan.row_parts), job.plan.row_parts, kTileRows);
  block.cols = part(p.n, take_digit(job.plan.col_parts), job.plan.col_parts, kColGrain<T>);
  block.rows = {index * p.m + rows.begin, index * p.m + rows.end};
  block.a = {p.a, rows.begin * p.a.row_stride, &p.a_prologue};
  block.b = {p.b, block.cols.begin * p.b.col_stride, &p.b_prologue};
  MSCC_ROLLED for (int axis = p.batch_rank - 1; axis >= 0; --axis) {
    const int64_t position = take_digit(p.batch[axis].size);
    (job.flipped ? block.b : block.a).offset += position * p.batch[axis].a_stride;
    if (!job.shares_b) (job.flipped ? block.a : block.b).offset += position * p.batch[axis].b_stride;
  }
}

template <class T>
MSCC_INLINE T* task_scratch(const Job<T>& job, int task) {
  return job.scratch + task * (job.a_room + job.b_room + job.c_room);
}

// Where a slice leaves its own copy of the result: after the scratch of all tasks.
template <class T>
MSCC_INLINE T* slice_result(const Job<T>& job, int slice) {
  return task_scratch(job, job.plan.tasks) + slice * round_up(job.product.m * job.product.n, kCacheLine);
}

template <class T>
void run_task(void* closure, int task, int tasks) {
  Job<T>& job = *static_cast<Job<T>*>(closure);
  const Plan& plan = job.plan;
  const int64_t blocks = job.batches * plan.row_parts * plan.col_parts;
  Block<T> block;
  block.kernels = job.product.kernels;
  block.a_scratch = task_scratch(job, task);
  block.b_scratch = block.a_scratch + job.a_room;
  block.c_scratch = block.b_scratch + job.b_room;
  block.c = plan.sliced ? slice_result(job, task) : job.output.c;
  const Range steps = part(job.product.k, task, plan.sliced ? tasks : 1, depth_grain(job.product));
  const Range mine = plan.claimed ? Range{task, blocks} : part(blocks, task, plan.sliced ? 1 : tasks, 1);
  for (int64_t index = mine.begin; index < mine.end;) {
    locate(job, index, block);
    for (const int64_t end = block.cols.end; block.cols.begin < end; block.cols.begin = block.cols.end) {
      block.cols.end = min(block.cols.begin + plan.cols, end);
      compute_block(job, block, steps);
      block.b.offset += plan.cols * job.product.b.col_stride;
    }
    index = plan.claimed ? __atomic_fetch_add(&job.next_block, 1, __ATOMIC_RELAXED) : index + 1;
  }
}

template <class T>
MSCC_INLINE void add_slices(const Job<T>& job) {
  constexpr int L = kLanes<T>;
  const int64_t m = job.product.m, n = job.product.n;
  T* const total = slice_result(job, 0);
  for (int slice = 1; slice < job.plan.tasks; ++slice) {
    const T* const more = slice_result(job, slice);
    int64_t at = 0;
    MSCC_ROLLED for (; at + L <= m * n; at += L) store(total + at, load<L>(total + at) + load<L>(more + at));
    MSCC_ROLLED for (; at < m * n; ++at) total[at] += more[at];
  }
  deliver(job, job.output.c, {{0, m}, {0, n}, total, n});
}

// Restates the job's product in the form that is quickest to compute. The result's layout does not change.
template <class T>
MSCC_INLINE void simplify(Job<T>& job) {
  Matmul<T>& p = job.product;
  // Batches that share B and continue A's rows are one taller product.
  for (; p.batch_rank > 0 && !p.a_prologue.fill; --p.batch_rank) {
    const BatchAxis& axis = p.batch[p.batch_rank - 1];
    if (axis.size == 1) continue;
    if ((axis.b_stride != 0 && !p.packed_b) || (p.m > 1 && axis.a_stride != p.m * p.a.row_stride)) break;
    if (p.m == 1) p.a.row_stride = axis.a_stride;
    p.m *= axis.size;
  }
  job.batches = 1;
  MSCC_ROLLED for (int axis = 0; axis < p.batch_rank; ++axis) job.batches *= p.batch[axis].size;

  if (p.packed_b) p.b = {p.packed_b, p.n == 1 ? kPanel<T> : 0, 0};
  if (p.k == 0) {  // The operands may be null, so no address must be formed from them.
    p.a = p.b = {nullptr, 0, 0};
    p.a_prologue = p.b_prologue = {};
    p.packed_b = nullptr;
    p.m *= job.batches;
    p.batch_rank = 0;
    job.batches = 1;
  }
  // One column would fill one lane of each panel.
  job.flipped = kernels_for<T>(p.kernels).commutes && p.n == 1 && (p.m > 1 || p.b.row_stride != 1);
  job.shares_b = p.packed_b;
  if (job.flipped) {
    const Matrix<T> column = p.b;
    p.b = {p.a.data, p.a.col_stride, p.a.row_stride};
    p.a = {column.data, 0, column.row_stride};
    const Prologue of_column = p.b_prologue;
    p.b_prologue = p.a_prologue;
    p.a_prologue = of_column;
    p.a_prologue.transposed ^= true;
    p.b_prologue.transposed ^= true;
    p.n = p.m;
    p.m = 1;
    p.packed_b = nullptr;
  }
}

template <class T>
MSCC_INLINE bool reserve_scratch(Job<T>& job, Memory& scratch) {
  const Plan& plan = job.plan;
  int64_t b_cols = plan.source == Source::kRepacked ? plan.cols : plan.source == Source::kInPlace ? kPanel<T> : 0;
  if (job.product.b_prologue.fill && plan.source != Source::kNarrow) b_cols = plan.source == Source::kDots ? kDotColumns : plan.cols;
  const int64_t c_rows = job.product.k > plan.depth ? plan.rows : min(plan.rows, kStripRows);
  const bool all_direct = job.output.c && job.product.n % kPanel<T> == 0;
  job.a_room = round_up(plan.depth * max(kStagedRows, 2 * kDotRows) + kLanes<T>, kCacheLine);
  job.b_room = round_up(plan.depth * b_cols, kCacheLine);
  job.c_room = all_direct ? 0 : round_up(c_rows * plan.cols, kCacheLine);
  const int64_t slice_room = plan.sliced ? round_up(job.product.m * job.product.n, kCacheLine) : 0;
  if (!scratch.reserve(plan.tasks * (job.a_room + job.b_room + job.c_room + slice_room) * sizeof(T))) return false;
  job.scratch = scratch.as<T>();
  return true;
}

// A bound, in bytes for each task, on what `reserve_scratch` takes under any plan for products up to these sizes.
// `m` counts the rows of the whole batch. A product with one column is flipped.
template <class T>
constexpr int64_t most_scratch(int64_t m, int64_t n, int64_t k, bool may_flip) {
  const int64_t depth = min(k, kDotDepth) + kDecodeBlock;
  const int64_t cols = min(may_flip ? max(m, n) : n, kStreamRowBytes / sizeof(T)) + 2 * kColGrain<T>;
  const int64_t rows = min(m, kBlockRows) + 2 * kTileRows;
  const int64_t slice = min(min(m, kSlicedElements) * min(n, kSlicedElements), kSlicedElements);
  return (depth * (max(kStagedRows, 2 * kDotRows) + cols) + rows * cols + slice + 5 * kCacheLine) * sizeof(T);
}

template <class T>
MSCC_INLINE bool multiply_in_one_sweep(Memory& scratch, const Matmul<T>& p, const Output<T>& output) {
  constexpr int P = kPanel<T>;
  if (!output.c && !scratch.reserve(p.m * p.n * sizeof(T))) return false;
  T* const c = output.c ? output.c : scratch.as<T>();
  const Panels<T> b = p.packed_b ? Panels<T>{p.packed_b, P, p.k * P} : Panels<T>{p.b.data, p.b.row_stride, P};
  kernels_for<T>(p.kernels).sweep({p.a.data, p.a.row_stride, p.a.col_stride, b, c, p.n, p.k, false}, p.m, p.n);
  if (!output.c) output.epilogue(output.closure, {{0, p.m}, {0, p.n}, c, p.n});
  return true;
}

template <class T>
__attribute__((noinline)) bool multiply(const Threads& threads, Memory& scratch, const Matmul<T>& product,
                                        const Output<T>& output) {
  if (is_one_sweep(product, threads.count)) return multiply_in_one_sweep(scratch, product, output);
  Job<T> job;
  job.product = product;
  job.output = output;
  simplify(job);
  if (job.batches == 0 || job.product.m == 0 || job.product.n == 0) return true;
  job.plan = make_plan(job.product, job.batches, threads);
  job.next_block = job.plan.tasks;
  if (!reserve_scratch(job, scratch)) return false;
  if (job.plan.tasks == 1) run_task<T>(&job, 0, 1);
  else threads.run(run_task<T>, &job, job.plan.tasks);
  if (job.plan.sliced) add_slices(job);
  return true;
}

}  // namespace matmul
}  // namespace
}  // namespace mscc
