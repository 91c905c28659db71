// The C API on callers' streams and on several GPUs. It includes the package's source, to share its emulator.
#define MSCC_NO_PYTHON
#include "net.cu"
#include "net.hpp"

#define EXPECT(...) ((__VA_ARGS__) ? void() : (printf("line %d: %s\n", __LINE__, net_last_error()), exit(1)))

namespace mscc {
namespace {

bool says(const char* text) { return strstr(net_last_error(), text); }
bool is_busy(cudaStream_t stream) { return cudaStreamQuery(stream) == cudaErrorNotReady; }

cudaStream_t new_stream() {
  cudaStream_t stream;
  EXPECT(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

float* new_row(float value) {
  void* row;
  const float values[] = {value, value, value};
  EXPECT(!cudaMalloc(&row, sizeof values) && !cudaMemcpyAsync(row, values, sizeof values, cudaMemcpyHostToDevice, nullptr));
  return static_cast<float*>(row);
}

float first_of(const float* row, cudaStream_t stream) {
  float value;
  EXPECT(!cudaMemcpyAsync(&value, row, sizeof value, cudaMemcpyDeviceToHost, stream));
  return value;
}

float gain_of(net_model* model) {
  float gain[3];
  EXPECT(!net_get_state(model, "gain", gain, sizeof gain));
  return gain[0];
}

void check_streams(const char* path) {
  net_model *model, *saved;
  EXPECT(!net_create(nullptr, &model));
  const cudaStream_t one = new_stream(), two = new_stream();
  float *const x = new_row(0), *const ones = new_row(1), *const y = new_row(0), *const z = new_row(0), row[3] = {7, 7, 7};
  int64_t rows[3], *on_gpu;
  EXPECT(!cudaMalloc(reinterpret_cast<void**>(&on_gpu), sizeof rows) && !net_bump_reserve(model, 1));

  // The argument is not there yet, and the second call is waited for first.
  EXPECT(!cudaMemcpyAsync(x, ones, 12, cudaMemcpyDeviceToDevice, one));
  EXPECT(!net_bump_async(model, 1, x, y, on_gpu, one) && !net_scale_async(model, 1, ones, z, two) && is_busy(one) && is_busy(two));
  EXPECT(first_of(z, two) == 2 && first_of(y, one) == 2);

  // Each call stages a number that the host computed.
  for (int i = 0; i < 3; ++i) EXPECT(!net_bump_async(model, i % 2, ones, y, on_gpu + i, one) && is_busy(one));
  EXPECT(!cudaMemcpyAsync(rows, on_gpu, sizeof rows, cudaMemcpyDeviceToHost, one) && rows[0] == 0 && rows[1] == 2 && rows[2] == 0);

  const auto bump = [&] { return !net_bump_async(model, 1, ones, y, on_gpu, one); };
  EXPECT(bump() && gain_of(model) == 4);
  EXPECT(bump() && !net_save(model, path) && !net_create(path, &saved) && gain_of(saved) == 5);
  EXPECT(bump() && !net_scale(model, 1, row, reinterpret_cast<float*>(rows)) && !is_busy(one));
  EXPECT(bump() && !net_set_state(model, "gain", row, sizeof row) && !net_scale_async(model, 1, ones, z, two) && first_of(z, two) == 7);
  EXPECT(bump() && !net_reset_state(model) && gain_of(model) == 1);
  EXPECT(bump() && !net_synchronize(model) && !is_busy(one));
  EXPECT(bump() && net_learn_async(model, 1, new_row(100), y, on_gpu, two) == NET_RAISED && gain_of(model) == 3);
  EXPECT(net_scale_async(model, 1, row, y, one) == NET_BAD_ARGUMENT && says("host pointer") && bump());
  net_destroy(model), net_destroy(saved);
  EXPECT(!is_busy(one) && first_of(y, one) == 4);
}

void check_reserve() {
  constexpr int kRows = 7000;
  static float x[3 * kRows], y[3 * kRows];
  int64_t count;
  net_model* model;
  EXPECT(!net_create(nullptr, &model) && !net_learn_reserve(model, kRows) && !net_shrink_reserve(model));
  emulator::counts = {};
  for (const int rows : {1, kRows, 40}) {
    x[3 * rows - 1] = 1;
    EXPECT(!net_learn(model, rows, x, y, &count) && y[3 * rows - 1] == 7 && !net_shrink(model, x, y, 3, &count, y + 3));
  }
  EXPECT(!emulator::counts.allocations && net_learn_reserve(model, int64_t{1} << 40) == NET_OUT_OF_MEMORY);
  net_destroy(model);
}

void check_devices() {
  const cudaStream_t elsewhere = new_stream();
  float* const far = new_row(1);
  EXPECT(!cudaSetDevice(1));
  const cudaStream_t stream = new_stream();
  float *const x = new_row(3), *const y = new_row(0);
  EXPECT(net::Model().device_id() == 1 && !cudaSetDevice(0));
  {
    net::Model model(nullptr, 1);
    model.scale_reserve(1);
    model.scale_async(1, {x, 3}, {y, 3}, stream);
    model.synchronize();
    EXPECT(model.device_id() == 1 && first_of(y, stream) == 3 && gain_of(model.native_handle()) == 1);
    EXPECT(net_scale_device(model.native_handle(), 1, far, y) == NET_BAD_ARGUMENT && says("x is on GPU 0, but the model is on GPU 1"));
    EXPECT(net_scale_async(model.native_handle(), 1, x, y, elsewhere) == NET_BAD_ARGUMENT && says("not one of GPU 1"));
  }
  net_model* none;
  EXPECT(net_create_on(nullptr, 2, &none) == NET_BAD_ARGUMENT && says("there is no GPU 2") && net_create_on(nullptr, -1, &none) && !none);
  EXPECT(emulator::current_device == 0);
}

__global__ void lose_a_barrier(float*) {
  if (threadIdx.x) __syncthreads();
}

void check_faults() {
  net_model* model;
  const cudaStream_t stream = new_stream();
  float *x = new_row(1), *const y = new_row(0), row[6] = {};
  void* arguments[] = {&x};
  const auto launch = [&](cudaStream_t on) { return cudaLaunchKernel(gpu::handle_of(lose_a_barrier), 1, 2, arguments, 0, on); };
  EXPECT(!cudaSetDevice(1) && launch(nullptr) == cudaErrorInvalidValue && cudaMemcpyAsync(y, x, 4, cudaMemcpyDeviceToDevice, nullptr));
  const cudaStream_t elsewhere = new_stream();
  EXPECT(!cudaSetDevice(0) && launch(elsewhere) == cudaErrorInvalidResourceHandle);

  EXPECT(!net_create(nullptr, &model) && !launch(stream) && !net_scale_async(model, 1, x, y, stream));
  EXPECT(net_synchronize(model) == NET_DEVICE_ERROR && says("same barrier") && says("the process must restart"));
  EXPECT(net_scale(model, 1, row, row + 3) == NET_DEVICE_ERROR && says("the process must restart"));
  net_destroy(model);
}

}  // namespace
}  // namespace mscc

int main(int, char** arguments) {
  mscc::check_streams(arguments[1]);
  mscc::check_reserve();
  mscc::check_devices();
  mscc::check_faults();
  puts("right");
}
