// The generated packages' reader of safetensors, for the weights of `targets.py`: as libFuzzer's target, and for ctypes.
#include "mscc/host/weights_file.h"

using namespace mscc;

namespace {

const int64_t kSizes[] = {2, 3, 0, 2};
const TensorSpec kWeights[] = {
    {"w", {'f', 4}, 2, kSizes},
    {"\xc3\xa9\xf0\x9f\x98\x80\n", {'b', 1}, 1, kSizes},
    {"step", {'i', 8}, 0, kSizes},
    {"none", {'V', 2}, 2, kSizes + 2},
};
constexpr int kWeightBytes = 34;

}  // namespace

// Gives the status, and puts the weights end to end in `out`.
extern "C" int read_weights(const void* data, size_t size, char* out) {
  static FILE* const file = tmpfile();
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
  if (ftruncate(fileno(file), size) || pwrite(fileno(file), data, size, 0) != static_cast<ssize_t>(size)) abort();

  Program program = {};
  program.weights = kWeights;
  program.weight_count = 4;
  Model* const model = Model::create(program, {1, nullptr});
  const int status = load_weights(*model, path);
  for (int number = 0; !status && number < program.weight_count; ++number) {
    copy(out, model->weight<char>(number), bytes_of(kWeights[number]));
    out += bytes_of(kWeights[number]);
  }
  Model::destroy(model);
  return status;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  char weights[kWeightBytes];
  const int status = read_weights(data, size, weights);
  const bool is_from_the_file = !status && memmem(data, size, weights, 24) && memmem(data, size, weights + 26, 8);
  if (status != kBadFile && !is_from_the_file) abort();
  return 0;
}
