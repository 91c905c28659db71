// The layout of NumPy's `array2string` with commas, which `repr` of a tensor shows.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {

constexpr int kMaxWord = 32;

// `format_element(number, word)` writes the element with that row-major number, and `put(text)` takes the output.
template <class Format, class Put>
class ArrayLayout {
 public:
  ArrayLayout(const View& view, Format format_element, Put put) : view_(view), format_(format_element), put_(put) {}

  // With `aligns`, each element is as wide as the widest that is shown.
  void write(bool aligns) {
    const int64_t size = checked_bytes(1, view_.shape, view_.rank);
    if (size == 0) return put_("[]");
    is_summary_ = size > kMostShown;
    if (aligns) measure(0, 0);
    write_axis(0, 0);
  }

 private:
  static constexpr int kLineWidth = 75, kMostShown = 1000, kEdge = 3;

  // A summary shows `...` at index kEdge, in place of the middle of a long axis.
  bool is_gap(int axis, int64_t i) const { return is_summary_ && view_.shape[axis] > 2 * kEdge && i == kEdge; }
  int64_t next(int axis, int64_t i) const { return is_gap(axis, i) ? view_.shape[axis] - kEdge : i + 1; }

  void measure(int axis, int64_t number) {
    if (axis == view_.rank) {
      char word[kMaxWord];
      format_(number, word);
      width_ = max(width_, strlen(word));
      return;
    }
    for (int64_t i = 0; i < view_.shape[axis]; i = next(axis, i)) {
      if (!is_gap(axis, i)) measure(axis + 1, number * view_.shape[axis] + i);
    }
  }

  void repeat(const char* text, int64_t count) {
    while (count-- > 0) put_(text);
  }

  void write_axis(int axis, int64_t number) {
    if (view_.rank == 0) {
      char word[kMaxWord];
      format_(0, word);
      return put_(word);
    }
    const int indent = axis + 1, inner_axes = view_.rank - indent;
    int64_t column = indent;
    put_("[");
    for (int64_t i = 0; i < view_.shape[axis]; i = next(axis, i)) {
      char word[kMaxWord] = "...";
      const bool is_shown = !is_gap(axis, i);
      if (is_shown && !inner_axes) format_(number * view_.shape[axis] + i, word);
      const int64_t length = strlen(word), padding = is_shown ? max(width_ - length, 0) : 0;
      if (i) {
        put_(",");
        column += 2;
        // Each open bracket keeps a column free for its partner.
        const bool wraps = inner_axes || column + padding + length > kLineWidth - indent;
        repeat("\n", max(inner_axes, wraps));
        repeat(" ", wraps ? indent : 1);
        if (wraps) column = indent;
      }
      if (is_shown && inner_axes) {
        write_axis(axis + 1, number * view_.shape[axis] + i);
      } else {
        repeat(" ", padding);
        put_(word);
        column += padding + length;
      }
    }
    put_("]");
  }

  const View& view_;
  Format format_;
  Put put_;
  bool is_summary_ = false;
  int64_t width_ = 0;
};

}  // namespace
}  // namespace mscc
