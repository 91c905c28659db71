// Printing and raising from generated code. Under `@jit` Python does both; this serves a program without it.
#pragma once

#include "../core/arguments.h"
#include "../math/elementwise.h"
#include "array_layout.h"
#include "number_format.h"

namespace mscc {
namespace {

// Text that goes to a file, or else into a buffer, where it is cut short if need be.
class Text {
 public:
  explicit Text(FILE* file) : file_(file) {}
  Text(char* buffer, int64_t size) : buffer_(buffer), left_(size) { *buffer = 0; }

  __attribute__((format(printf, 2, 3))) void add(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (file_) {
      vfprintf(file_, format, arguments);
    } else {
      const int64_t used = min(max(vsnprintf(buffer_, left_, format, arguments), 0), left_ - 1);
      buffer_ += used;
      left_ -= used;
    }
    va_end(arguments);
  }

  // `{0}` shows a view, `{0:...}` its one number in a format, `{0!s}` its shape, and `{0!r}` its value as `repr` does.
  void add_message(const char* text, const View* views) {
    while (*text) {
      if (*text == '{' && *++text != '{') {
        char* end;
        const View& view = views[strtol(text, &end, 10)];
        const char* element = static_cast<const char*>(view.data);
        text = end;
        if (*text == '!') {
          text[1] == 's' ? add_shape(view) : add_repr(view);
          text += 2;
        } else {
          *text == ':' ? add_formatted(view.format, element, NumberFormat(++text)) : add_tensor(view, 0, element);
        }
        ++text;
      } else {
        add("%c", *text++);
      }
    }
  }

 private:
  template <class T>
  static T read(const char* from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
  }

  void add_tensor(const View& view, int axis, const char*& element) {
    if (axis == view.rank) {
      add_number(view.format, element);
      element += view.format.bytes;
      return;
    }
    add("[");
    for (int64_t i = 0; i < view.shape[axis]; ++i) {
      if (i) add(" ");
      add_tensor(view, axis + 1, element);
    }
    add("]");
  }

  void add_shape(const View& view) {
    add("[");
    for (int axis = 0; axis < view.rank; ++axis) add(axis ? ", %lld" : "%lld", static_cast<long long>(view.shape[axis]));
    add("]");
  }

  void add_repr(const View& view) {
    const auto format_element = [&view](int64_t number, char* buffer) {
      const char* const at = static_cast<const char*>(view.data) + number * view.format.bytes;
      Text word(buffer, kMaxWord);
      if (view.rank && view.format.kind == 'b' && *at) word.add(" ");
      if (view.format.kind == 'c') {
        const Format part = part_of(view.format);
        return word.add("%g%+gj", read_float(part, at), read_float(part, at + part.bytes));
      }
      if (!is_float(view.format)) return word.add_number(view.format, at);
      const double value = read_float(view.format, at);
      word.add(view.rank ? "% .8e" : "%g", value == value ? value : __builtin_fabs(value));
    };
    const auto put = [this](const char* text) { add("%s", text); };
    ArrayLayout(view, format_element, put).write(!is_float(view.format) && view.format.kind != 'c');
  }

  void add_number(Format format, const char* at) {
    if (format.kind == 'b') return add("%s", *at ? "True" : "False");
    if (is_float(format)) return add_float(read_float(format, at), format);
    if (format.kind == 'c') {
      const Format part = part_of(format);
      const double imaginary = read_float(part, at + part.bytes);
      add_float(read_float(part, at), part);
      add(imaginary == imaginary && __builtin_signbit(imaginary) ? "-" : "+");
      add_float(__builtin_fabs(imaginary), part);
      return add("j");
    }
    const Integer integer = read_integer(format, at);
    add("%s%llu", integer.is_negative ? "-" : "", integer.magnitude);
  }

  void add_formatted(Format format, const char* at, const NumberFormat& wanted) {
    char digits[NumberFormat::kMaxDigits];
    const Integer integer = is_float(format) ? Integer{} : read_integer(format, at);
    const double value = is_float(format) ? read_float(format, at) : (integer.is_negative ? -1.0 : 1.0) * integer.magnitude;
    if (wanted.is_for_integers()) {
      wanted.format_integer(integer.magnitude, digits);
    } else if (wanted.is_shortest()) {
      Text(digits, sizeof digits).add_float(__builtin_fabs(value), {'f', 8});
    } else {
      wanted.format_float(__builtin_fabs(value), digits);
    }
    wanted.lay_out(value == value && __builtin_signbit(value), digits, [&](const char* text, int size) { add("%.*s", size, text); });
  }

  struct Integer {
    bool is_negative;
    unsigned long long magnitude;
  };

  static Format part_of(Format complex) { return {'f', static_cast<int8_t>(complex.bytes / 2)}; }

  static bool is_float(Format format) { return format.kind == 'f' || format.kind == 'V'; }

  static double read_float(Format format, const char* at) {
    if (format.kind == 'V') return to_float(read<bfloat>(at));
    return format.bytes == 8 ? read<double>(at) : format.bytes == 4 ? read<float>(at) : to_float(read<half>(at));
  }

  static Integer read_integer(Format format, const char* at) {
    unsigned long long bits = 0;
    memcpy(&bits, at, format.bytes);
    const int unused = 64 - 8 * format.bytes;
    const long long extended = static_cast<long long>(bits << unused) >> unused;
    return format.kind == 'i' && extended < 0 ? Integer{true, 0ull - extended} : Integer{false, bits};
  }

  static double read_back(const char* digits, Format format) {
    const double value = strtod(digits, nullptr);
    if (format.kind == 'V') return to_float(to_bfloat(value));
    return format.bytes == 8 ? value : format.bytes == 4 ? strtof(digits, nullptr) : to_float(to_half(value));
  }

  // Writes the fewest digits that read back as the same number, laid out as Python's `repr` would.
  void add_float(double value, Format format) {
    if (value != value) return add("nan");
    char digits[32];
    int decimals = -1;
    do snprintf(digits, sizeof digits, "%.*e", ++decimals, value);
    while (decimals < 16 && read_back(digits, format) != value);
    const char* mark = strchr(digits, 'e');
    const int exponent = mark ? atoi(mark + 1) : 0;
    if (!mark || exponent < -4 || exponent >= 16) return add("%s", digits);
    add("%.*f", static_cast<int>(max(decimals - exponent, 1)), strtod(digits, nullptr));
  }

  FILE* file_ = nullptr;
  char* buffer_ = nullptr;
  int64_t left_ = 0;
};

inline int fill_sinks(Model& model, const View* views, int count) {
  const int at = fill_sinks(model.sinks, views, count);
  if (at < 0) return kOk;
  const long long size = checked_bytes(1, views[at].shape, views[at].rank), capacity = model.sinks[at].capacity;
  return model.fail(kTooSmall, "%s has %lld elements, but its capacity is %lld", model.sinks[at].name, size, capacity);
}

inline int note_published(Model& model, const View* views, int count) {
  int64_t words = count;
  for (int i = 0; i < count; ++i) words += views[i].rank;
  if (!model.published.reserve(words * sizeof(int64_t))) return model.out_of_memory();
  int64_t* next = model.published.as<int64_t>();
  for (int i = 0; i < count; next += views[i++].rank) {
    *next++ = reinterpret_cast<intptr_t>(views[i].data);
    copy(next, views[i].shape, views[i].rank);
  }
  return kOk;
}

__attribute__((cold, noinline)) inline int report(Model& model, int number, const View* views, int count) {
  if (model.host) return model.host(model, number, views, count);
#ifdef MSCC_HOSTED
  return kBadArgument;
#else
  if (number == kPublish) return model.sinks ? fill_sinks(model, views, count) : note_published(model, views, count);
  const Site& site = model.program->sites[number];
  Text text = site.error_type ? Text(model.error, sizeof model.error) : Text(stdout);
  text.add_message(site.text, views);
  if (!site.error_type) return fflush(stdout), kOk;
  text.add("%s", site.where);
  model.error_type = site.error_type;
  return site.status;
#endif
}

}  // namespace
}  // namespace mscc
