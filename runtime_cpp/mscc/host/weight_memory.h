// Where a package's weights lie, and how their bytes get in and out, since some are held packed.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {
namespace weight_memory {

// A packed weight passes through a piece of about this size, which stays in the cache.
constexpr int64_t kPieceBytes = 128 << 10;

inline int64_t held_bytes(const TensorSpec& spec) { return spec.packing ? spec.packing->bytes : bytes_of(spec); }

inline int64_t lines_in_piece(const TensorSpec& spec) {
  const int64_t count = spec.packing->line_count();
  return min(count, round_up(ceil_div(kPieceBytes, bytes_of(spec) / count), Packing::kLineGrain));
}

// Also makes room for a piece in the model's scratch, so that nothing that follows can lack memory.
inline int allocate(Model& model) {
  const Program& program = *model.program;
  const auto room = [&](int number) { return round_up(held_bytes(program.weights[number]), kCacheLine); };
  int64_t total = 0, piece = 0;
  for (int number = 0; number < program.weight_count; ++number) {
    const TensorSpec& spec = program.weights[number];
    total += room(number);
    if (spec.packing) piece = max(piece, bytes_of(spec) / spec.packing->line_count() * lines_in_piece(spec));
  }
  if (!model.weight_memory.reserve(total) || !model.scratch.reserve(piece)) return model.out_of_memory();
  char* place = model.weight_memory.as<char>();
  for (int number = 0; number < program.weight_count; place += room(number++)) model.weights[number].owned = place;
  return kOk;
}

// Calls move(piece, bytes, offset, lines) for each piece of a packed weight, until one fails.
template <class Move>
bool in_pieces(const Model& model, const TensorSpec& spec, Move move) {
  const int64_t count = spec.packing->line_count(), line = bytes_of(spec) / count, most = lines_in_piece(spec);
  for (int64_t first = 0; first < count; first += most) {
    const int64_t end = min(first + most, count);
    if (!move(model.scratch.as<char>(), (end - first) * line, first * line, Range{first, end})) return false;
  }
  return true;
}

// Fills a weight by calls of read(to, bytes, offset).
template <class Read>
bool fill(Model& model, int number, Read read) {
  const TensorSpec& spec = model.program->weights[number];
  char* const owned = model.weights[number].owned;
  if (const Packing* packing = spec.packing) {
    return in_pieces(model, spec, [&](char* plain, int64_t bytes, int64_t offset, Range lines) {
      return read(plain, bytes, offset) && (packing->pack(*packing, lines, plain, owned), true);
    });
  }
  const int64_t bytes = bytes_of(spec);
  if (!read(owned, bytes, 0)) return false;
  for (int64_t i = 0; spec.format.kind == 'b' && i < bytes; ++i) owned[i] = owned[i] != 0;
  return true;
}

// Hands a weight over, in order, by calls of write(from, bytes, offset).
template <class Write>
bool drain(const Model& model, int number, Write write) {
  const TensorSpec& spec = model.program->weights[number];
  const char* const owned = model.weights[number].owned;
  if (!spec.packing) return write(owned, bytes_of(spec), 0);
  return in_pieces(model, spec, [&](char* plain, int64_t bytes, int64_t offset, Range lines) {
    spec.packing->unpack(*spec.packing, lines, owned, plain);
    return write(plain, bytes, offset);
  });
}

}  // namespace weight_memory
}  // namespace
}  // namespace mscc
