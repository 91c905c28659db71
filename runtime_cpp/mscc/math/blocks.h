// Decodes one element of a weight that is quantized in blocks. docs/quantization.md has the layout.
#pragma once

#include "elementwise.h"

namespace mscc {
namespace {

template <class Code, class V>
MSCC_MATH V decode_int8(Code code, V scale) {
  return cast<float>(code) * scale;
}

template <class Pair, class M, class V>
MSCC_MATH V decode_int4(Pair pair, M is_high, V scale) {
  const auto wide = cast<int32_t>(pair);
  return cast<float>(select(is_high, wide >> 4, wide & 15) - 8) * scale;
}

}  // namespace
}  // namespace mscc
