// The innermost loops of the matrix product, and the register tile that each target can hold.
//
// A kernel reads A through any strides, and B as panels: strips two vectors wide whose rows are contiguous.
#pragma once

#include "../../core/matmul.h"
#include "../../math/simd.h"

// Overriding this runs another target's tile shapes on the host, which is how they are tested.
#ifndef MSCC_GEMM_VECTOR_BYTES
#define MSCC_GEMM_VECTOR_BYTES kVectorBytes
#endif

// Register tiles only stay in registers if their loops vanish, which GCC does not see to at -O2.
// Clang, for its part, unrolls the other loops until the code is several times larger.
#ifdef __clang__
#define MSCC_UNROLL _Pragma("unroll")
#define MSCC_ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define MSCC_UNROLL _Pragma("GCC unroll 16")
#define MSCC_ROLLED
#endif

namespace mscc {
namespace {
namespace matmul {

constexpr int kRegisterBytes = MSCC_GEMM_VECTOR_BYTES;

// The main tile is kTileRows by kTilePanels. It must leave registers for one row of B and a value of A.
#ifdef __aarch64__
constexpr int kTileRows = 4, kTilePanels = 2;  // NEON: 16 sums, enough for four pipes. Larger tiles spill.
#else
constexpr int kTileRows = kRegisterBytes > 16 ? 6 : 4;     // SSE2 has no FMA, so products need registers too.
constexpr int kTilePanels = kRegisterBytes == 64 ? 2 : 1;  // AVX-512: 24 sums in 32 registers. AVX2: 12 in 16.
#endif

constexpr int kBusySums = 8;        // Two FMA pipes with a latency of four cycles idle with fewer independent sums.
constexpr int kDotColumns = 4;      // Dot products that share each load of the vector.
constexpr int kDotsAhead = 16;      // Several rows keep the core too busy to run ahead, so they prefetch this far.
constexpr int kPrefetchDepth = 64;  // A shorter tile is over before its prefetches land.

template <class T>
constexpr int kLanes = kRegisterBytes / sizeof(T);
template <class T>
constexpr int kPanel = 2 * kLanes<T>;
template <class T>
using Register = Vec<T, kLanes<T>>;

// A tile with few rows spends the spare registers on more columns.
constexpr int widest_panels(int rows) {
  const int fit = kTileRows * kTilePanels / rows;
  return fit >= 4 ? 4 : fit >= 2 ? 2 : 1;
}

// Where there are no more columns either, it keeps several sums for each result, over alternate steps of k.
constexpr int chains(int rows, int vectors) { return vectors == 1 ? ceil_div(kBusySums, rows) : max(1, kBusySums / (rows * vectors)); }

// The address may lie outside the array, so it is never formed as a pointer into it.
template <class T>
MSCC_INLINE void prefetch(const T* base, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)), 0, 2);
}

template <class T>
struct Panels {
  const T* data;
  int64_t step, stride;  // From one row of a panel to the next, and from one panel to the next.
};

// A few rows of A times `depth` rows of B, stored in C or added to it.
template <class T>
struct Sweep {
  const T* a;
  int64_t a_row, a_step;
  Panels<T> b;
  T* c;
  int64_t c_row;
  int64_t depth;
  bool accumulate;
  // In bytes from each panel: where to prefetch, and how far that moves with each step.
  int64_t ahead = 0, ahead_step = 0;
  // For an A without strides, the offset of each row and of each step.
  const int64_t *row_offsets = nullptr, *step_offsets = nullptr;
};

// These two walk along a tile's rows of A.
template <class T, int Rows>
struct StridedRows {
  const T* a;
  int64_t row_stride, step;
  MSCC_INLINE explicit StridedRows(const Sweep<T>& sweep) : a(sweep.a), row_stride(sweep.a_row), step(sweep.a_step) {}
  MSCC_INLINE T operator[](int row) const { return a[row * row_stride]; }
  MSCC_INLINE void advance() { a += step; }
};

template <class T, int Rows>
struct IndexedRows {
  const T* rows[Rows];
  const int64_t* offset;
  MSCC_INLINE explicit IndexedRows(const Sweep<T>& sweep) : offset(sweep.step_offsets) {
    MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
      rows[row] = sweep.a + sweep.row_offsets[row];
      __asm__("" : "+r"(rows[row]));  // Or the compiler adds the two offsets anew for each element.
    }
  }
  MSCC_INLINE T operator[](int row) const { return rows[row][*offset]; }
  MSCC_INLINE void advance() { ++offset; }
};

// The ordinary step of a product. A kernel takes its step as a policy, `Step`; byte_dots.h has the others.
struct MultiplyAdd {
  template <class V>
  static MSCC_INLINE V add(V a, V b, V sums) { return multiply_add(a, b, sums); }
};

// Does one step of k, and moves on to the next.
template <class Step, int Rows, int Vectors, class T, class A>
MSCC_INLINE void add_outer_product(Register<T> (&sums)[Rows][Vectors], A& a, const T*& b, int64_t b_step, int64_t b_panel) {
  constexpr int L = kLanes<T>;
  const auto load_right = [&](int v) MSCC_LAMBDA { return load<L>(b + v / 2 * b_panel + v % 2 * L); };
  if constexpr (Rows < Vectors) {  // Only the shorter side fits in registers beside the sums.
    Register<T> left[Rows];
    MSCC_UNROLL for (int row = 0; row < Rows; ++row) left[row] = splat<L>(a[row]);
    MSCC_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Register<T> right = Rows > 1 ? in_register(load_right(v)) : load_right(v);
      MSCC_UNROLL for (int row = 0; row < Rows; ++row) sums[row][v] = Step::add(left[row], right, sums[row][v]);
    }
  } else {
    Register<T> right[Vectors];
    MSCC_UNROLL for (int v = 0; v < Vectors; ++v) right[v] = in_register(load_right(v));
    MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
      const Register<T> left = splat<L>(a[row]);
      MSCC_UNROLL for (int v = 0; v < Vectors; ++v) sums[row][v] = Step::add(left, right[v], sums[row][v]);
    }
  }
  a.advance();
  b += b_step;
}

template <bool Accumulate, int Rows, int Vectors, class T>
MSCC_INLINE void write_tile(const Register<T> (&sums)[Rows][Vectors], T* c, int64_t c_row) {
  constexpr int L = kLanes<T>;
  MSCC_UNROLL for (int row = 0; row < Rows; ++row, c += c_row) {
    __asm__ volatile("" : "+r"(c));  // Or GCC works out every address beforehand, and spills them.
    MSCC_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(c + v * L, Accumulate ? sums[row][v] + load<L>(c + v * L) : sums[row][v]);
    }
  }
}

// Covers the range of panels with tiles of Rows by Vectors.
template <class T, class Step, int Rows, int Vectors, bool Indexed = false>
void sweep_tiles(const Sweep<T>& sweep, Range panels) {
  constexpr int kWidth = (Vectors + 1) / 2, kChains = chains(Rows, Vectors);
  const int64_t a_row = sweep.a_row, a_step = sweep.a_step, b_step = sweep.b.step, b_panel = sweep.b.stride;
  const int64_t c_row = sweep.c_row;
  const bool accumulate = sweep.accumulate;
  for (int64_t panel = panels.begin; panel < panels.end; panel += kWidth) {
    T* const c = sweep.c + panel * kPanel<T>;
    if (Rows == kTileRows && sweep.depth >= kPrefetchDepth) {
      // This tile's C, and one more line of each row of A that the next sweep will read.
      const int64_t ahead = a_step == 1 ? Rows * a_row + panel / kWidth * kCacheLine / int64_t{sizeof(T)} : 0;
      MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
        prefetch(c, row * c_row + Vectors * kLanes<T> - 1);
        if (!Indexed) prefetch(sweep.a, row * a_row + ahead);
      }
    }
    Register<T> sums[kChains][Rows][Vectors];
    MSCC_UNROLL for (int chain = 0; chain < kChains; ++chain) {
      MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
        MSCC_UNROLL for (int v = 0; v < Vectors; ++v) sums[chain][row][v] = Register<T>{};
      }
    }

    auto a = [&]() MSCC_LAMBDA {
      if constexpr (Indexed) return IndexedRows<T, Rows>(sweep);
      else return StridedRows<T, Rows>(sweep);
    }();
    const T* b = sweep.b.data + panel * b_panel;
    int64_t left = sweep.depth;
    if constexpr (kChains > 1) {
      MSCC_ROLLED for (; left >= kChains; left -= kChains) {
        MSCC_UNROLL for (int step = 0; step < kChains; ++step) add_outer_product<Step>(sums[step], a, b, b_step, b_panel);
      }
    }
    if constexpr (Rows == kTileRows && kChains == 1) {  // The main loop is short of issue slots, so it branches half as often.
      const int64_t ahead_step = 2 * sweep.ahead_step;
      uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + sweep.ahead;
      MSCC_ROLLED for (; left > 1; left -= 2, ahead += ahead_step) {
        MSCC_UNROLL for (int part = 0; part < kWidth; ++part) prefetch(reinterpret_cast<const T*>(ahead), part * b_panel);
        MSCC_UNROLL for (int step = 0; step < 2; ++step) add_outer_product<Step>(sums[0], a, b, b_step, b_panel);
      }
      if (left) add_outer_product<Step>(sums[0], a, b, b_step, b_panel);
    } else {
      MSCC_ROLLED for (; left > 0; --left) add_outer_product<Step>(sums[0], a, b, b_step, b_panel);
    }

    MSCC_UNROLL for (int chain = 1; chain < kChains; ++chain) {
      MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
        MSCC_UNROLL for (int v = 0; v < Vectors; ++v) sums[0][row][v] += sums[chain][row][v];
      }
    }
    if (accumulate) write_tile<true>(sums[0], c, c_row);
    else write_tile<false>(sums[0], c, c_row);
  }
}

// Multiplies a whole tile's rows of A by the first `vectors` vectors of B. The last tile has just as many as are left.
template <class T, class Step, bool Indexed>
MSCC_INLINE void multiply_vectors(const Sweep<T>& sweep, int64_t vectors) {
  constexpr int kWidest = 2 * kTilePanels;
  const int64_t wide = (vectors & -kWidest) / 2, rest = vectors - 2 * wide;
  if (wide > 0) sweep_tiles<T, Step, kTileRows, kWidest, Indexed>(sweep, {0, wide});
  if (rest == 1) sweep_tiles<T, Step, kTileRows, 1, Indexed>(sweep, {wide, wide + 1});
  if constexpr (kWidest > 2) {
    if (rest == 2) sweep_tiles<T, Step, kTileRows, 2, Indexed>(sweep, {wide, wide + 1});
    if (rest == 3) sweep_tiles<T, Step, kTileRows, 3, Indexed>(sweep, {wide, wide + 1});
  }
}

// Multiplies 1 to Rows rows of A by the first `panels` panels.
template <class T, class Step, int Rows = kTileRows - 1>
MSCC_INLINE void multiply_panels(const Sweep<T>& sweep, int rows, int64_t panels) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_panels<T, Step, Rows - 1>(sweep, rows, panels);
  }
  constexpr int kWidest = widest_panels(Rows);
  const int64_t wide = panels & -kWidest;
  if (wide > 0) sweep_tiles<T, Step, Rows, 2 * kWidest>(sweep, {0, wide});
  if (wide < panels) sweep_tiles<T, Step, Rows, 2>(sweep, {wide, panels});
}

// Adds neighbouring lanes, first those of `a` and then those of `b`.
template <class V, int... I>
MSCC_INLINE V add_pairs(V a, V b, detail::Indices<I...>) {
  return __builtin_shufflevector(a, b, (2 * I)...) + __builtin_shufflevector(a, b, (2 * I + 1)...);
}

// Returns the sums of four vectors' lanes. Together they need a third of the instructions that they would apart.
template <class T>
MSCC_INLINE Vec<T, 4> add_lanes(const Register<T> (&v)[4]) {
  constexpr int L = kLanes<T>;
  const auto pairs = [](auto a, auto b) MSCC_LAMBDA { return add_pairs(a, b, detail::UpTo<sizeof(a) / sizeof(T)>{}); };
  if constexpr (L == 2) {
    return detail::join(pairs(v[0], v[1]), pairs(v[2], v[3]));
  } else {
    Register<T> all = pairs(pairs(v[0], v[1]), pairs(v[2], v[3]));
    MSCC_UNROLL for (int left = L; left > 4; left /= 2) all = pairs(all, all);
    return detail::slice<0>(all, all, detail::UpTo<4>{});
  }
}

// c[row][col] = x[row] . columns[col], or +=, where each row and each of the `count` columns is contiguous.
// One row alone keeps two sums for each column, over alternate vectors.
template <int Rows, class T, class Step = MultiplyAdd>
void dot_columns(Matrix<T> x, const T* columns, int64_t stride, int count, int64_t depth, T* c, int64_t c_row, bool accumulate) {
  constexpr int L = kLanes<T>, kChains = Rows == 1 ? 2 : 1, kSums = Rows * kChains;
  const T* column[kDotColumns];
  Register<T> sums[kSums][kDotColumns];
  MSCC_UNROLL for (int col = 0; col < kDotColumns; ++col) {
    column[col] = columns + min(col, count - 1) * stride;
    MSCC_UNROLL for (int sum = 0; sum < kSums; ++sum) sums[sum][col] = Register<T>{};
  }
  int64_t at = 0;
  MSCC_ROLLED for (; at + kChains * L <= depth; at += kChains * L) {
    Register<T> left[kSums];
    MSCC_UNROLL for (int sum = 0; sum < kSums; ++sum) {
      left[sum] = in_register(load<L>(x.data + sum / kChains * x.row_stride + at + sum % kChains * L));
    }
    MSCC_UNROLL for (int col = 0; col < kDotColumns; ++col) {
      const Register<T> right = in_register(load<L>(column[col] + at));
      if constexpr (Rows > 1) prefetch(column[col], at + kDotsAhead * stride);
      MSCC_UNROLL for (int sum = 0; sum < kSums; ++sum) {
        sums[sum][col] = Step::add(left[sum], sum % kChains ? load<L>(column[col] + at + L) : right, sums[sum][col]);
      }
    }
  }
  MSCC_ROLLED for (; at < depth; at += L) {
    const int lanes = min(L, depth - at);
    MSCC_UNROLL for (int col = 0; col < kDotColumns; ++col) {
      const Register<T> right = load<L>(column[col] + at, lanes);
      MSCC_UNROLL for (int row = 0; row < Rows; ++row) {
        sums[row][col] = Step::add(load<L>(x.data + row * x.row_stride + at, lanes), right, sums[row][col]);
      }
    }
  }
  MSCC_UNROLL for (int row = 0; row < Rows; ++row, c += c_row) {
    if constexpr (kChains > 1) {
      MSCC_UNROLL for (int col = 0; col < kDotColumns; ++col) sums[0][col] += sums[1][col];
    }
    const Vec<T, kDotColumns> totals = add_lanes<T>(sums[row]);
    if (count == kDotColumns) {
      store(c, accumulate ? totals + load<kDotColumns>(c) : totals);
    } else {
      MSCC_UNROLL for (int col = 0; col < kDotColumns - 1; ++col) {
        if (col < count) c[col] = totals[col] + (accumulate ? c[col] : T{});
      }
    }
  }
}

}  // namespace matmul
}  // namespace
}  // namespace mscc
