// Printing and raising from generated code. Under `@jit` Python does both; this serves a program without it.
#pragma once

#include "elementwise.h"
#include "model.h"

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
      const int64_t used = lesser(greater(vsnprintf(buffer_, left_, format, arguments), 0), left_ - 1);
      buffer_ += used;
      left_ -= used;
    }
    va_end(arguments);
  }

  void add_message(const char* text, const View* views) {
    while (*text) {
      if (*text == '{' && *++text != '{') {
        char* end;
        const View& view = views[strtol(text, &end, 10)];
        const char* element = static_cast<const char*>(view.data);
        add_tensor(view, 0, element);
        text = end + 1;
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

  void add_number(Format format, const char* at) {
    const int bytes = format.bytes;
    if (format.kind == 'b') return add("%s", *at ? "True" : "False");
    if (format.kind == 'V') return add_float(to_float(read<bfloat>(at)), format);
    if (format.kind == 'f') {
      return add_float(bytes == 8 ? read<double>(at) : bytes == 4 ? read<float>(at) : to_float(read<half>(at)), format);
    }
    unsigned long long bits = 0;
    memcpy(&bits, at, bytes);
    const int unused = 64 - 8 * bytes;
    format.kind == 'u' ? add("%llu", bits) : add("%lld", static_cast<long long>(bits << unused) >> unused);
  }

  static double read_back(const char* digits, Format format) {
    const double value = strtod(digits, nullptr);
    if (format.kind == 'V') return to_float(to_bfloat(value));
    return format.bytes == 8 ? value : format.bytes == 4 ? strtof(digits, nullptr) : to_float(to_half(value));
  }

  // The fewest digits that read back as the same number, laid out as Python's `repr` would.
  void add_float(double value, Format format) {
    if (value != value) return add("nan");
    char digits[32];
    int decimals = -1;
    do snprintf(digits, sizeof digits, "%.*e", ++decimals, value);
    while (decimals < 16 && read_back(digits, format) != value);
    const char* mark = strchr(digits, 'e');
    const int exponent = mark ? atoi(mark + 1) : 0;
    if (!mark || exponent < -4 || exponent >= 16) return add("%s", digits);
    add("%.*f", static_cast<int>(greater(decimals - exponent, 1)), strtod(digits, nullptr));
  }

  FILE* file_ = nullptr;
  char* buffer_ = nullptr;
  int64_t left_ = 0;
};

// The site of the outputs whose size depends on data.
constexpr int kPublish = -1;

__attribute__((cold, noinline)) inline int report(Model& model, int number, const View* views, int count) {
  if (model.host) return model.host(model, number, views, count);
#ifdef MSCC_HOSTED
  return kBadArgument;
#else
  const Site& site = model.program->sites[number];
  Text text = site.error_type ? Text(model.error, sizeof model.error) : Text(stdout);
  text.add_message(site.text, views);
  if (!site.error_type) return fflush(stdout), kOk;
  text.add("%s", site.where);
  model.error_type = site.error_type;
  return kRaised;
#endif
}

}  // namespace
}  // namespace mscc
