// Python's format specifications for numbers, as in f"{loss:>8.3f}".
#pragma once

#include <stdio.h>

#include "../core/base.h"

namespace mscc {
namespace {

class NumberFormat {
 public:
  // Enough for the largest double with the longest precision that `mscc/codegen/messages.py` lets through.
  static constexpr int kMaxDigits = 512;

  // Reads what that module writes, and stops at the closing brace. Each flag is one character, or a space:
  // alignment, sign, `z`, `#`, grouping and type; then WIDTH.PRECISION. and the fill.
  explicit NumberFormat(const char*& text) {
    align_ = text[0], sign_ = text[1], drops_negative_zero_ = text[2] == 'z', is_alternate_ = text[3] == '#';
    grouping_ = text[4] == ' ' ? 0 : text[4], type_ = text[5];
    char* end;
    width_ = strtol(text + 6, &end, 10);
    precision_ = strtol(end + 1, &end, 10);
    fill_ = end + 1;
    for (fill_bytes_ = 1; (fill_[fill_bytes_] & 0xc0) == 0x80;) ++fill_bytes_;
    text = fill_ + fill_bytes_;
  }

  bool is_for_integers() const { return strchr("bdoxX", type_); }
  bool is_shortest() const { return type_ == ' ' && precision_ < 0; }

  void format_integer(unsigned long long value, char* digits) const {
    const unsigned base = type_ == 'b' ? 2 : type_ == 'o' ? 8 : type_ == 'd' ? 10 : 16;
    int count = 1;
    for (unsigned long long rest = value; rest /= base;) ++count;
    for (digits[count] = 0; count--; value /= base) digits[count] = "0123456789abcdef"[value % base];
  }

  void format_float(double value, char* digits) const {
    const int precision = precision_ < 0 ? 6 : precision_;
    const char type = type_ == '%' ? 'f' : type_ | 0x20;
    if (type_ == '%') value *= 100;
    if (!__builtin_isfinite(value)) {
      strcpy(digits, value == value ? "inf" : "nan");
    } else if (type == 'f' || type == 'e') {
      snprintf(digits, kMaxDigits, type == 'f' ? "%.*f" : "%.*e", precision, value);
    } else {
      format_general(value, max(precision, 1), digits);
    }
    if (type_ == '%') strcat(digits, "%");
  }

  // Adds the sign, the prefix, the grouping and the padding, through put(text, size).
  template <class Put>
  void lay_out(bool is_negative, char* digits, Put put) const {
    const int whole = strspn(digits, is_for_integers() ? "0123456789abcdef" : "0123456789");
    if (is_alternate_ && !is_for_integers() && whole && digits[whole] != '.') {
      memmove(digits + whole + 1, digits + whole, strlen(digits + whole) + 1);
      digits[whole] = '.';
    }
    if (drops_negative_zero_ && whole && strchr("e%", digits[strspn(digits, "0.")])) is_negative = false;
    for (char* at = digits; strchr("EFGX", type_) && *at; ++at) *at -= *at >= 'a' ? 'a' - 'A' : 0;

    char prefix[3];
    int prefixed = 0;
    if (is_negative || sign_ != '-') prefix[prefixed++] = is_negative ? '-' : sign_;
    if (is_alternate_ && is_for_integers() && type_ != 'd') prefix[prefixed++] = '0', prefix[prefixed++] = type_;

    // Zeros that pad after the sign are grouped as the digits are.
    const int rest = strlen(digits + whole), group = is_for_integers() && type_ != 'd' ? 4 : 3;
    const auto length = [&](int count) { return prefixed + count + (grouping_ && count ? (count - 1) / group : 0) + rest; };
    int shown = whole;
    while (whole && align_ == '=' && *fill_ == '0' && length(shown) < width_) ++shown;
    const int padding = max(width_ - length(shown), 0), before = align_ == '<' ? 0 : align_ == '^' ? padding / 2 : padding;

    if (align_ == '=') put(prefix, prefixed);
    for (int i = 0; i < before; ++i) put(fill_, fill_bytes_);
    if (align_ != '=') put(prefix, prefixed);
    for (int left = shown; left > 0; --left) {
      put(left > whole ? "0" : digits + whole - left, 1);
      if (grouping_ && left > 1 && (left - 1) % group == 0) put(&grouping_, 1);
    }
    put(digits + whole, rest);
    for (int i = before; i < padding; ++i) put(fill_, fill_bytes_);
  }

 private:
  // Formats as `g` does. Without a type, a number keeps a decimal, and so takes an exponent one digit sooner.
  void format_general(double value, int precision, char* digits) const {
    snprintf(digits, kMaxDigits, "%.*e", precision - 1, value);
    const int exponent = atoi(strchr(digits, 'e') + 1);
    const bool keeps_decimal = type_ == ' ', is_fixed = exponent >= -4 && exponent < precision - keeps_decimal;
    if (is_fixed) snprintf(digits, kMaxDigits, "%.*f", precision - 1 - exponent, value);
    if (is_alternate_ || !strchr(digits, '.')) return;
    char *const tail = digits + strcspn(digits, "e"), *end = tail;
    while (end[-1] == '0') --end;
    if (end[-1] == '.') end += keeps_decimal && is_fixed ? 1 : -1;
    memmove(end, tail, strlen(tail) + 1);
  }

  char align_, sign_, grouping_, type_;
  bool drops_negative_zero_, is_alternate_;
  int width_, precision_, fill_bytes_;
  const char* fill_;
};

}  // namespace
}  // namespace mscc
