// Loaders fill the slices of a GEMM's operand: by asynchronous copies, or through registers from a fused prologue.
//
// `start` comes before a stage's arithmetic, and issues the loads. `finish` comes after it. Steps past the depth
// become zeros. Lines past the edge may hold anything, since no epilogue sees their sums.
#pragma once

#include "../../core/matmul.h"
#include "slice.h"

namespace mscc {
namespace {
namespace gpu {

// The axes of a tensor that one position passes through, outermost first.
template <int Rank>
struct Axes {
  Run runs[Rank];

  MSCC_DEVICE explicit Axes(const Run (&given)[Rank]) {
    MSCC_UNROLL
    for (int axis = 0; axis < Rank; ++axis) runs[axis] = given[axis];
  }

  template <class Index>
  MSCC_DEVICE Index offset(Index position) const {
    using Unsigned = std::make_unsigned_t<Index>;
    Unsigned rest = position;
    Index total = 0;
    MSCC_UNROLL
    for (int axis = Rank - 1; axis > 0; --axis) {
      total += Index(rest % Unsigned(runs[axis].size)) * Index(runs[axis].stride);
      rest /= Unsigned(runs[axis].size);
    }
    return total + Index(rest) * Index(runs[0].stride);
  }
};

// An element lies at the sum of three offsets, which serves a plain matrix and a convolution's windows alike.
// Along a slice's rows, `Width` elements at a time are adjacent and aligned. With 0, all of a chunk are one element.
template <int Width, class T, int MatrixRank, int LineRank, int StepRank>
struct OperandView {
  using Element = T;
  static constexpr int kWidth = Width;
  const T* data;
  Axes<MatrixRank> matrices;
  Axes<LineRank> lines;
  Axes<StepRank> steps;
};

template <int Width, class T, int M, int L, int S>
MSCC_DEVICE OperandView<Width, T, M, L, S> view(const T* data, const Run (&matrices)[M], const Run (&lines)[L], const Run (&steps)[S]) {
  return {data, Axes<M>(matrices), Axes<L>(lines), Axes<S>(steps)};
}

// The part of an operand that one tile reads: `Lines` from `first_line` on, out of `lines` by `depth`.
template <int Lines, int Depth, class Index>
struct Panel {
  template <class T, bool AlongDepth>
  using SliceOf = Slice<T, Lines, Depth, AlongDepth>;
  Index matrix, first_line, lines, depth;
};

// The chunks of each slice that this thread fills, one below another. (i, j) is element j of chunk i.
template <class S, class Index>
class Chunks {
 public:
  static constexpr int kRowsAtOnce = kBlock / S::kChunks, kCount = (S::kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  const Panel<S::kLines, S::kDepth, Index> panel;

  static MSCC_DEVICE bool has_any() { return S::kRows >= kRowsAtOnce || row(0) < S::kRows; }
  static MSCC_DEVICE SharedAddress place(int i) { return S::at(line_in_slice(i, 0), step_in_slice(i, 0)); }

  // Past an edge these give 0, so that every address is aligned and within the operand.
  MSCC_DEVICE Index line(int i, int j) const { return lines_left(i, j) > 0 ? panel.first_line + line_in_slice(i, j) : 0; }
  MSCC_DEVICE Index step(int i, int j, Index first) const { return steps_left(i, j, first) > 0 ? first + step_in_slice(i, j) : 0; }

  // Counts the elements from (i, j) on that must be read, up to `most`.
  MSCC_DEVICE int valid(int i, int j, Index first, int most) const {
    const Index steps = steps_left(i, j, first), left = S::kIsAlongDepth ? steps : steps > 0 ? lines_left(i, j) : 0;
    return left < 0 ? 0 : left < most ? int(left) : most;
  }

 private:
  static MSCC_DEVICE int row(int i) { return threadIdx.x % kBlock / S::kChunks + i * kRowsAtOnce; }
  static MSCC_DEVICE int col(int j) { return threadIdx.x % S::kChunks * S::kPack + j; }
  static MSCC_DEVICE int line_in_slice(int i, int j) { return S::kIsAlongDepth ? row(i) : col(j); }
  static MSCC_DEVICE int step_in_slice(int i, int j) { return S::kIsAlongDepth ? col(j) : row(i); }
  MSCC_DEVICE Index lines_left(int i, int j) const { return panel.lines - panel.first_line - line_in_slice(i, j); }
  MSCC_DEVICE Index steps_left(int i, int j, Index first) const { return panel.depth - first - step_in_slice(i, j); }
};

// Finds a thread's chunks in a view. The offsets of their lines are computed once for each tile.
template <class S, class Index, class View>
class Cursor {
 public:
  MSCC_DEVICE Cursor(const Chunks<S, Index>& chunks, const View& view) : view_(view) {
    const Index matrix = view.matrices.offset(chunks.panel.matrix);
    MSCC_UNROLL
    for (int n = 0; n < kLines; ++n) lines_[n] = matrix + view.lines.offset(chunks.line(n, n));
  }

  MSCC_DEVICE const typename View::Element* at(const Chunks<S, Index>& chunks, int i, int j, Index first) const {
    return view_.data + (lines_[S::kIsAlongDepth ? i : j] + view_.steps.offset(chunks.step(i, j, first)));
  }

 private:
  static constexpr int kLines = S::kIsAlongDepth ? Chunks<S, Index>::kCount : S::kPack;
  const View view_;
  Index lines_[kLines];
};

// Copies an operand as it is stored. If it `is_wide` at run time, whole chunks are aligned whatever the view says.
template <class S, class Index, class View>
struct CopyLoader {
  using Layout = S;
  const Chunks<S, Index> chunks;
  const Cursor<S, Index, View> cursor;
  const bool is_wide;

  MSCC_DEVICE void start(SharedAddress slice, Index first) const {
    if (!chunks.has_any()) return;
    if (is_wide) copy<S::kPack>(slice, first);
    else copy<View::kWidth>(slice, first);
  }

  MSCC_DEVICE void finish(SharedAddress, Index) const {}

  template <int Width>
  MSCC_DEVICE void copy(SharedAddress slice, Index first) const {
    using T = typename S::Element;
    constexpr int kSize = sizeof(T), kPiece = Width * kSize < 4 ? 1 : Width;
    MSCC_UNROLL
    for (int i = 0; i < Chunks<S, Index>::kCount; ++i) {
      MSCC_UNROLL
      for (int j = 0; j < S::kPack; j += kPiece) {
        const SharedAddress to = slice + chunks.place(i) + j * kSize;
        const T* const from = cursor.at(chunks, i, j, first);
        const int valid = chunks.valid(i, j, first, kPiece);
        if constexpr (kPiece * kSize >= 4) copy_async<kPiece * kSize>(to, from, valid * kSize);
        else store_shared(to, valid ? *from : T{});
      }
    }
  }
};

// Holds in registers what a thread has loaded of each input of a prologue.
template <class S, class Index, class... Views>
struct Inputs {
  MSCC_DEVICE explicit Inputs(const Chunks<S, Index>&) {}
  MSCC_DEVICE void fetch(const Chunks<S, Index>&, int, Index) {}

  template <class Compute, class... Values>
  MSCC_DEVICE auto apply(const Compute& compute, int, int, Values... values) const { return compute(values...); }
};

template <class S, class Index, class View, class... Others>
class Inputs<S, Index, View, Others...> {
 public:
  MSCC_DEVICE Inputs(const Chunks<S, Index>& chunks, const View& view, const Others&... others)
      : cursor_(chunks, view), others_(chunks, others...) {}

  MSCC_DEVICE void fetch(const Chunks<S, Index>& chunks, int i, Index first) {
    if constexpr (View::kWidth > 1) {
      held_[i] = *aligned_as<const Held>(cursor_.at(chunks, i, 0, first));
    } else {
      MSCC_UNROLL
      for (int j = 0; j < kDistinct; ++j) held_[i][j] = *cursor_.at(chunks, i, j, first);
    }
    others_.fetch(chunks, i, first);
  }

  template <class Compute, class... Values>
  MSCC_DEVICE auto apply(const Compute& compute, int i, int j, Values... values) const {
    return others_.apply(compute, i, j, values..., detail::bit_cast<Pack>(held_[i])[j % kDistinct]);
  }

 private:
  static constexpr int kDistinct = View::kWidth ? S::kPack : 1;
  static_assert(View::kWidth <= 1 || View::kWidth == S::kPack);
  using Pack = Vec<typename View::Element, kDistinct>;
  // A wide load stays in whole words, since taking it apart would wait for it.
  using Held = std::conditional_t<(View::kWidth > 1 && sizeof(Pack) >= 4), Vec<uint32_t, (sizeof(Pack) + 3) / 4>, Pack>;

  const Cursor<S, Index, View> cursor_;
  Inputs<S, Index, Others...> others_;
  Held held_[Chunks<S, Index>::kCount] = {};
};

// Fills a slice with compute(matrix, line, step, inputs...).
template <class S, class Index, class Compute, class... Views>
struct ComputeLoader {
  using Layout = S;
  const Chunks<S, Index> chunks;
  const Compute compute;
  Inputs<S, Index, Views...> inputs;

  MSCC_DEVICE void start(SharedAddress, Index first) {
    if (!chunks.has_any()) return;
    MSCC_UNROLL
    for (int i = 0; i < Chunks<S, Index>::kCount; ++i) inputs.fetch(chunks, i, first);
  }

  MSCC_DEVICE void finish(SharedAddress slice, Index first) const {
    using T = typename S::Element;
    if (!chunks.has_any()) return;
    MSCC_UNROLL
    for (int i = 0; i < Chunks<S, Index>::kCount; ++i) {
      const int valid = chunks.valid(i, 0, first, S::kPack);
      Vec<T, S::kPack> pack;
      MSCC_UNROLL
      for (int j = 0; j < S::kPack; ++j) {
        const T value = inputs.apply(compute, i, j, chunks.panel.matrix, chunks.line(i, j), chunks.step(i, j, first));
        pack[j] = j < valid ? value : T{};
      }
      store_shared(slice + chunks.place(i), detail::bit_cast<Vec<uint32_t, 4>>(pack));
    }
  }
};

// Each of these returns an operand: a function that makes the loader for a panel.

// The view's chunks are aligned after all if its address is, and all of `sizes` are multiples of a chunk.
template <bool AlongDepth, class View, class... Sizes>
MSCC_DEVICE auto copied(View view, Sizes... sizes) {
  using T = typename View::Element;
  const uint64_t bits = (reinterpret_cast<uintptr_t>(view.data) | ... | (uint64_t(sizes) * sizeof(T)));
  const bool is_wide = sizeof...(sizes) > 0 && bits % 16 == 0;
  return [=](auto panel) {
    using S = typename decltype(panel)::template SliceOf<T, AlongDepth>;
    using Index = decltype(panel.depth);
    const Chunks<S, Index> chunks = {panel};
    return CopyLoader<S, Index, View>{chunks, {chunks, view}, is_wide};
  };
}

template <class T, bool AlongDepth, class Compute, class... Views>
MSCC_DEVICE auto computed(Compute compute, Views... views) {
  return [=](auto panel) {
    using S = typename decltype(panel)::template SliceOf<T, AlongDepth>;
    using Index = decltype(panel.depth);
    const Chunks<S, Index> chunks = {panel};
    return ComputeLoader<S, Index, Compute, Views...>{chunks, compute, Inputs<S, Index, Views...>(chunks, views...)};
  };
}

}  // namespace gpu
}  // namespace
}  // namespace mscc
