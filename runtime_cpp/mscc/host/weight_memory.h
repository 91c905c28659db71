// Where a package's weights lie, and how their bytes get in and out, since some are held packed.
#pragma once

#include "../core/model.h"

namespace mscc {
namespace {
namespace weight_memory {

// A weight moves in pieces of about this size, which stay in the cache.
constexpr int64_t kPieceBytes = 128 << 10;
// A thread takes this much at a time, so that it seldom waits for a huge page that another is bringing in.
constexpr int64_t kStretchBytes = 4 * kHugePage;
// More threads would only queue for the memory.
constexpr int kMaxLoaders = 16;

// A part of a weight, as its user knows it.
struct Piece {
  int number;
  int64_t offset, bytes;
  Range lines;  // Of a packed weight.
};

inline int64_t held_bytes(const TensorSpec& spec) { return spec.packing ? spec.packing->bytes : bytes_of(spec); }

// Takes the bytes of some bfloat16 scales.
inline bool are_finite(const char* scales, int64_t bytes) {
  bool is_sound = true;
  for (int64_t i = 0; i < bytes; i += 2) is_sound &= ((scales[i + 1] & 0x7f) << 1 | (scales[i] >> 7 & 1)) != 0xff;  // The exponent.
  return is_sound;
}

inline int64_t line_bytes(const TensorSpec& spec) { return spec.packing ? bytes_of(spec) / spec.packing->line_count() : 1; }

inline int64_t piece_bytes(const TensorSpec& spec) {
  const int64_t line = line_bytes(spec);
  return min(bytes_of(spec), line * round_up(ceil_div(kPieceBytes, line), Packing::kLineGrain));
}

// Also makes room for a piece in the model's scratch, so that nothing that follows can lack memory.
inline int allocate(Model& model) {
  const Program& program = *model.program;
  const auto room = [&](int number) { return round_up(held_bytes(program.weights[number]), kCacheLine); };
  int64_t total = 0, piece = 0;
  for (int number = 0; number < program.weight_count; ++number) {
    const TensorSpec& spec = program.weights[number];
    total += room(number);
    if (spec.packing) piece = max(piece, piece_bytes(spec));
  }
  if (!model.weight_memory.reserve(total) || !model.scratch.reserve(piece)) return model.out_of_memory();
  char* place = model.weight_memory.as<char>();
  for (int number = 0; number < program.weight_count; place += room(number++)) {
    model.weights[number].data = model.weights[number].owned = place;
  }
  return kOk;
}

// Calls visit(piece) for each piece of a weight in order, until one fails.
template <class Visit>
bool each_piece(const Model& model, int number, Visit visit) {
  const TensorSpec& spec = model.program->weights[number];
  const int64_t whole = bytes_of(spec), most = piece_bytes(spec), line = line_bytes(spec);
  for (int64_t offset = 0; offset < whole; offset += most) {
    const int64_t end = min(offset + most, whole);
    if (!visit(Piece{number, offset, end - offset, {offset / line, end / line}})) return false;
  }
  return true;
}

// Fills a piece by a call of read(to, bytes, offset). That of a packed weight passes through `room`.
template <class Read>
bool fill_piece(const Model& model, const Piece& piece, char* room, Read read) {
  const TensorSpec& spec = model.program->weights[piece.number];
  char* const owned = model.weights[piece.number].owned;
  char* const plain = spec.packing ? room : owned + piece.offset;
  if (!read(plain, piece.bytes, piece.offset)) return false;
  if (spec.packing) spec.packing->pack(*spec.packing, piece.lines, plain, owned);
  for (int64_t i = 0; spec.format.kind == 'b' && i < piece.bytes; ++i) plain[i] = plain[i] != 0;
  return true;
}

// Returns a piece's bytes. Those of a packed weight are in `room`.
inline const char* view_piece(const Model& model, const Piece& piece, char* room) {
  const Packing* const packing = model.program->weights[piece.number].packing;
  const char* const owned = model.weights[piece.number].owned;
  if (!packing) return owned + piece.offset;
  packing->unpack(*packing, piece.lines, owned, room);
  return room;
}

// Sets every element of a piece to the weight's `fill`.
inline bool repeat_fill(const Model& model, const Piece& piece, char* room) {
  const uint64_t fill = model.weights[piece.number].fill;
  const int element = min(model.program->weights[piece.number].format.bytes, sizeof fill);
  return fill_piece(model, piece, room, [&](char* to, int64_t bytes, int64_t) {
    if (!fill) return memset(to, 0, bytes), true;
    memcpy(to, &fill, element);
    for (int64_t done = element; done < bytes; done *= 2) memcpy(to + done, to, min(done, bytes - done));
    return true;
  });
}

inline bool copy_piece(const Model& model, const Piece& piece, char* room, const char* whole) {
  return fill_piece(model, piece, room, [=](char* to, int64_t bytes, int64_t offset) { return copy(to, whole + offset, bytes), true; });
}

// Hands a weight over, in order, by calls of write(from, bytes, offset).
template <class Write>
bool drain(const Model& model, int number, Write write) {
  return each_piece(model, number, [&](const Piece& piece) {
    return write(view_piece(model, piece, model.scratch.as<char>()), piece.bytes, piece.offset);
  });
}

// The threads that go through all of a model's weights, each with room for two pieces.
class Loaders {
 public:
  explicit Loaders(Model& model) : model_(model) {}

  int prepare() {
    int64_t total = 0;
    for (int number = 0; number < model_.program->weight_count; ++number) {
      total += bytes_of(model_.program->weights[number]);
      room_ = max(room_, round_up(piece_bytes(model_.program->weights[number]), kCacheLine));
    }
    // Their room stays small beside the weights.
    count_ = static_cast<int>(model_.threads_for(total, max(kStretchBytes, 32 * room_), kMaxLoaders));
    return rooms_.reserve_sparse(2 * room_ * count_) ? kOk : model_.out_of_memory();
  }

  // Calls visit(piece, room, second_room) for every piece. Returns the first weight for which that fails, or -1.
  template <class Visit>
  int run(Visit visit) const {
    const int weight_count = model_.program->weight_count;
    int stopped_at[kMaxLoaders], stretches_taken = 0;
    model_.threads.parallel(count_, [&](int task, int) {
      char* const room = rooms_.as<char>() + 2 * room_ * task;
      int64_t position = 0, own = -1;
      const auto visit_own = [&](const Piece& piece) {
        const int64_t stretch = position / kStretchBytes;
        position += piece.bytes;
        while (own < stretch) own = __atomic_fetch_add(&stretches_taken, 1, __ATOMIC_RELAXED);
        return own != stretch || visit(piece, room, room + room_);
      };
      int number = 0;
      while (number < weight_count && each_piece(model_, number, visit_own)) ++number;
      stopped_at[task] = number;
    });
    int64_t first = weight_count;
    for (int task = 0; task < count_; ++task) first = min(first, stopped_at[task]);
    return first < weight_count ? static_cast<int>(first) : -1;
  }

 private:
  Model& model_;
  Memory rooms_;
  int64_t room_ = 0;
  int count_ = 1;
};

}  // namespace weight_memory
}  // namespace
}  // namespace mscc
