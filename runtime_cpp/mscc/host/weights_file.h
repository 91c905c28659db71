// Reads and writes a model's weights as safetensors: 8 bytes of length, a JSON header, then the data.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include "weight_memory.h"

namespace mscc {
namespace {
namespace safetensors {

// Reads the JSON in a writable, terminated buffer. After a fault, every call does nothing and `ok` stays false.
class Json {
 public:
  explicit Json(char* text) : at_(text) {}

  bool ok() const { return ok_; }
  bool is_at(char c) { return peek() == c; }
  bool ends_at(const char* end) { return peek() == 0 && at_ == end; }

  // Calls member(key) for each member of an object; that must read the value.
  template <class F>
  void object(F member) {
    sequence('{', '}', [&] {
      const char* key = string();
      expect(':');
      if (ok_) member(key);
    });
  }

  template <class F>
  void array(F item) {
    sequence('[', ']', item);
  }

  // Decoded in place, which never makes it longer.
  const char* string() {
    expect('"');
    char *const start = at_, *to = at_;
    while (ok_ && *at_ != '"') {
      const char c = next();
      c == '\\' ? escape(to) : void(*to++ = c);
    }
    if (!ok_) return "";
    ++at_;
    *to = 0;
    return start;
  }

  int64_t size() {
    ok_ &= is_digit(peek());
    int64_t value = 0;
    while (ok_ && is_digit(*at_)) {
      ok_ = !__builtin_mul_overflow(value, 10, &value) && !__builtin_add_overflow(value, *at_++ - '0', &value);
    }
    return value;
  }

  void skip(int depth = 0) {
    const char c = peek();
    ok_ &= depth < 32;
    if (c == '{') return object([&](const char*) { skip(depth + 1); });
    if (c == '[') return array([&] { skip(depth + 1); });
    if (c == '"') return void(string());
    const size_t length = strspn(at_, "0123456789+-.Eaeflnrstu");
    ok_ &= length > 0;
    at_ += length;
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

  char peek() {
    at_ += strspn(at_, " \t\r\n");
    return *at_;
  }

  char next() {
    ok_ &= *at_ != 0;
    return ok_ ? *at_++ : 0;
  }

  bool accept(char c) { return ok_ && peek() == c && next(); }
  void expect(char c) { ok_ = accept(c); }

  template <class F>
  void sequence(char open, char close, F item) {
    expect(open);
    if (!ok_ || accept(close)) return;
    do item();
    while (accept(','));
    expect(close);
  }

  uint32_t code_unit() {
    char digits[5] = {next(), next(), next(), next(), 0};
    ok_ &= strspn(digits, "0123456789abcdefABCDEF") == 4;
    return strtoul(digits, nullptr, 16);
  }

  void escape(char*& to) {
    static constexpr char kSpelled[] = "\"\\/bfnrt", kMeant[] = "\"\\/\b\f\n\r\t";
    const char c = next();
    if (c != 'u') {
      const char* found = strchr(kSpelled, c);
      ok_ &= found != nullptr;
      if (ok_) *to++ = kMeant[found - kSpelled];
      return;
    }
    uint32_t code = code_unit();
    if (code >> 10 == 0x36) {  // The first of a surrogate pair.
      ok_ &= next() == '\\' && next() == 'u';
      code = 0x10000 + ((code & 0x3ff) << 10) + (code_unit() & 0x3ff);
    }
    if (!ok_) return;
    if (code == 0) return void(*to++ = '\xff');  // No name has this byte, and a zero would cut the name short.
    const int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = static_cast<char>((extra ? 0xff80 >> extra : 0) | code >> 6 * extra);
    for (int i = extra - 1; i >= 0; --i) *to++ = static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
  }

  char* at_;
  bool ok_ = true;
};

class File {
 public:
  explicit File(int descriptor) : descriptor(descriptor) {}
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }

  bool read(void* to, int64_t bytes, int64_t offset) const {
    return whole(bytes, [&](int64_t done) { return pread(descriptor, (char*)to + done, bytes - done, offset + done); });
  }

  bool write(const void* from, int64_t bytes) const {
    return whole(bytes, [&](int64_t done) { return ::write(descriptor, (const char*)from + done, bytes - done); });
  }

  const int descriptor;

 private:
  template <class F>
  static bool whole(int64_t bytes, F transfer) {
    for (int64_t done = 0; done < bytes;) {
      const int64_t moved = transfer(done);
      if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
      done += max(moved, 0);
    }
    return true;
  }
};

// Where the header says that a tensor is, and whether it is of the type in `spec`.
struct Record {
  bool matches = true;
  int64_t offsets[2] = {-1, -1};
};

inline Record read_record(Json& json, const TensorSpec& spec) {
  char dtype[8] = "BOOL";
  if (spec.format.kind == 'V') strcpy(dtype, "BF16");
  else if (spec.format.kind != 'b') snprintf(dtype, sizeof dtype, "%c%d", spec.format.kind - 'a' + 'A', spec.format.bytes * 8);
  Record record;
  bool has_dtype = false, has_shape = false;
  json.object([&](const char* key) {
    int64_t count = 0;
    if (!strcmp(key, "dtype")) {
      has_dtype = !strcmp(json.string(), dtype);
    } else if (!strcmp(key, "shape")) {
      json.array([&] {
        const int64_t size = json.size();
        record.matches &= count < spec.rank && size == spec.shape[count];
        ++count;
      });
      has_shape = count == spec.rank;
    } else if (!strcmp(key, "data_offsets")) {
      json.array([&] { record.offsets[min(count++, 1)] = json.size(); });
      if (count != 2) record.offsets[0] = -1;
    } else {
      json.skip();
    }
  });
  record.matches &= has_dtype && has_shape;
  return record;
}

// A file whose header has been checked against a model. It may hold other tensors too.
class WeightsReader {
 public:
  WeightsReader(Model& model, const char* path) : model_(model), path_(path), file_(open(path, O_RDONLY | O_CLOEXEC)) {}

  // Finds every weight that is not transient.
  __attribute__((cold)) int read_header() {
    const Program& program = *model_.program;
    struct stat facts;
    if (file_.descriptor < 0 || fstat(file_.descriptor, &facts)) {
      return model_.fail(kBadFile, "cannot open %s: %s", path_, strerror(errno));
    }
    int64_t length = 0;
    if (!file_.read(&length, 8, 0) || length < 2 || length > facts.st_size - 8) {
      return model_.fail(kBadFile, "%s is truncated, or is not a safetensors file", path_);
    }
    Memory header;
    if (!header.reserve(length + 1) || !starts_.extend(program.weight_count)) return model_.out_of_memory();
    header.as<char>()[file_.read(header.as<char>(), length, 8) ? length : 0] = 0;

    Json json(header.as<char>());
    int status = kOk;
    json.object([&](const char* name) {
      if (!status && !strcmp(name, "__metadata__") && json.is_at('{')) return void(status = check_layouts(json));
      const int number = status ? -1 : find(name);
      if (number < 0 || model_.weights[number].is_transient) return json.skip();
      status = locate(number, json, {8 + length, facts.st_size});
    });
    if (status) return status;
    if (!json.ok() || !json.ends_at(header.as<char>() + length)) return model_.fail(kBadFile, "%s has a damaged safetensors header", path_);
    for (int number = 0; number < program.weight_count; ++number) {
      if (!starts_[number] && !model_.weights[number].is_transient) return model_.fail(kBadFile, "%s lacks `%s`", path_, program.weights[number].name);
    }
    return kOk;
  }

  // Every byte of a weight comes through here, on any thread.
  bool read(const weight_memory::Piece& piece, char* to) const {
    if (!file_.read(to, piece.bytes, starts_[piece.number] + piece.offset)) return false;
    return !model_.weights[piece.number].is_scales || weight_memory::are_finite(to, piece.bytes);
  }

  bool fill(const weight_memory::Piece& piece, char* room) const {
    if (model_.weights[piece.number].is_transient) return weight_memory::repeat_fill(model_, piece, room);
    return weight_memory::fill_piece(model_, piece, room, [&](char* to, int64_t, int64_t) { return read(piece, to); });
  }

  // Says why a weight could not be read.
  int refuse(int number) const {
    const char* const name = model_.program->weights[number].name;
    if (starts_[number] && model_.weights[number].is_scales) return model_.fail(kBadFile, "%s is damaged: `%s` has a scale that is not finite", path_, name);
    return model_.fail(kBadFile, "%s is truncated or damaged: the data of `%s` is not all there", path_, name);
  }

 private:
  // Returns a weight's number, or -1. A file of mscc's own is in the program's order, so each search ends at once.
  __attribute__((noinline)) int find(const char* name) {
    const int count = model_.program->weight_count;
    for (int left = count; left; --left) {
      const int number = static_cast<int>(next_++ % count);
      if (!strcmp(name, model_.program->weights[number].name)) return number;
    }
    return -1;
  }

  // Codes of the right shape may still be those of a weight's transpose.
  int check_layouts(Json& json) {
    int status = kOk;
    json.object([&](const char* name) {
      const int number = find(name);
      if (number < 0 || !model_.weights[number].layout || !json.is_at('"')) return json.skip();
      const char *const theirs = json.string(), *const own = model_.weights[number].layout;
      if (!status && json.ok() && strcmp(theirs, own)) status = model_.fail(kBadFile, "%s: `%s` has another layout than the model's, %s", path_, name, own);
    });
    return status;
  }

  int locate(int number, Json& json, Range data) {
    const TensorSpec& spec = model_.program->weights[number];
    const Record record = read_record(json, spec);
    const int64_t begin = record.offsets[0], end = record.offsets[1];
    if (!json.ok()) return kOk;  // The caller reports a damaged header.
    if (!record.matches) return model_.fail(kBadFile, "%s: `%s` has another dtype or shape than the model's", path_, spec.name);
    if (starts_[number]) return model_.fail(kBadFile, "%s has `%s` twice", path_, spec.name);
    if (begin < 0 || end - begin != bytes_of(spec) || end > data.end - data.begin) return refuse(number);
    starts_[number] = data.begin + begin;
    return kOk;
  }

  Model& model_;
  const char* const path_;
  const File file_;
  int64_t next_ = 0;
  Table<int64_t> starts_;  // Zero until the header has named the weight.
};

constexpr int kPathBytes = 4096, kMaxLinks = 40;

// Replaces `path` with what it leads to through symbolic links, which need not exist yet.
inline bool follow_links(char* path) {
  char target[kPathBytes];
  for (int links = 0; links < kMaxLinks; ++links) {
    const ssize_t length = readlink(path, target, sizeof target);
    if (length <= 0) return true;
    const char* slash = strrchr(path, '/');
    const ssize_t start = slash && target[0] != '/' ? slash + 1 - path : 0;
    if (start + length >= kPathBytes) return errno = ENAMETOOLONG, false;
    memcpy(path + start, target, length);
    path[start + length] = 0;
  }
  return errno = ELOOP, false;
}

// Gives a new file the owner, group, mode and access control list of the one at `path`, as far as this user may.
inline bool copy_access([[maybe_unused]] const char* path, [[maybe_unused]] const struct stat& old, [[maybe_unused]] int file) {
#ifdef __wasi__
  return true;
#else
  const bool has_group = !fchown(file, old.st_uid, old.st_gid) || !fchown(file, static_cast<uid_t>(-1), old.st_gid);
#ifdef __linux__
  static constexpr char kList[] = "system.posix_acl_access";
  Memory list;
  const ssize_t bytes = getxattr(path, kList, nullptr, 0);
  if (bytes <= 0) fremovexattr(file, kList);  // It may have inherited one from its folder.
  else if (!list.reserve(bytes) || getxattr(path, kList, list.as<char>(), bytes) != bytes || fsetxattr(file, kList, list.as<char>(), bytes, 0)) return false;
#endif
  mode_t mode = old.st_mode & 0777;
  if (!has_group) mode &= ~070 | (mode & 07) << 3;  // Another group gets no more than everyone had.
  struct stat now;
  return (!fstat(file, &now) && (now.st_mode & 0777) == mode) || !fchmod(file, mode);
#endif
}

}  // namespace safetensors

// Fills a new model. The file is read and not mapped, since its owner may overwrite it in place.
__attribute__((cold)) inline int load_weights(Model& model, const char* path) {
  safetensors::WeightsReader file(model, path);
  weight_memory::Loaders loaders(model);
  MSCC_TRY(file.read_header());
  MSCC_TRY(weight_memory::allocate(model));
  MSCC_TRY(loaders.prepare());
  const int failed = loaders.run([&](const weight_memory::Piece& piece, char* room, char*) { return file.fill(piece, room); });
  return failed < 0 ? kOk : file.refuse(failed);
}

// `header` describes the weights that are not transient, lying end to end. The file appears whole or not at all, behind
// any symbolic link and with the permissions of the one that it replaces.
__attribute__((cold)) inline int save_weights(Model& model, const char* header, const char* path) {
  constexpr int64_t kRoom = safetensors::kPathBytes + 64;
  Memory names;
  if (!names.reserve(2 * kRoom)) return model.out_of_memory();
  char *const target = names.as<char>(), *const partial = target + kRoom;
  errno = ENAMETOOLONG;
  if (strlen(path) >= safetensors::kPathBytes || !safetensors::follow_links(strcpy(target, path))) {
    return model.fail(kBadFile, "cannot write %s: %s", path, strerror(errno));
  }
  struct stat old;
  const bool is_replacing = !stat(target, &old);
  if (is_replacing && !S_ISREG(old.st_mode)) return model.fail(kBadFile, "cannot write %s: Not a regular file", path);

  // A name may be taken by another save, or by one that was killed. A process id would repeat after a reboot.
  // Whoever opened the draft before it had its permissions could go on reading it.
  int descriptor;
  unsigned attempt = 0;
  const size_t stem = strlen(target);
  memcpy(partial, target, stem);
  do snprintf(partial + stem, 64, ".%u.partial", attempt++);
  while ((descriptor = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_replacing ? 0600 : 0666)) < 0 && errno == EEXIST);

  const safetensors::File file(descriptor);
  const int64_t length = strlen(header);
  bool ok = file.descriptor >= 0 && (!is_replacing || safetensors::copy_access(target, old, file.descriptor));
  ok = ok && file.write(&length, 8) && file.write(header, length);
  for (int number = 0; ok && number < model.program->weight_count; ++number) {
    if (model.weights[number].is_transient) continue;
    ok = weight_memory::drain(model, number, [&](const char* from, int64_t bytes, int64_t) { return file.write(from, bytes); });
  }
  if (ok && !fsync(file.descriptor) && !rename(partial, target)) return kOk;
  const int status = model.fail(kBadFile, "cannot write %s: %s", path, strerror(errno));
  if (file.descriptor >= 0) unlink(partial);
  return status;
}

}  // namespace
}  // namespace mscc
