// Makes an entry a Python builtin, which costs a tenth of a call through ctypes.
//
// Python passes in the addresses of the few functions of its stable ABI that are used here. So the library has no
// undefined symbols, links into a program without Python, and serves every Python version.
// `mscc/runtime/native.py` mirrors these structs.
#pragma once

#include <pthread.h>

#include "interrupt.h"

namespace mscc {
namespace {
namespace python {

struct Object;

struct Buffer {
  void* data;
  Object* owner;
  intptr_t bytes, item_bytes;
  int read_only, rank;
  const char* format;
  intptr_t *shape, *strides, *suboffsets;
  void* internal;
};

struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* const* arguments, intptr_t count);
  int flags;
  const char* doc;
};

struct Api {
  Object* (*new_builtin)(Method*, Object* self, Object* module);
  int (*get_buffer)(Object*, Buffer*, int flags);
  void (*release_buffer)(Buffer*);
  Object* (*call)(Object* callable, ...);
  Object* (*new_tuple)(intptr_t size);
  Object* (*tuple_item)(Object* tuple, intptr_t position);
  int (*set_tuple_item)(Object* tuple, intptr_t position, Object* stolen);
  Object* (*new_int)(long long);
  void* (*int_as_pointer)(Object*);
  void (*retain)(Object*);
  void (*release)(Object*);
  void (*clear_error)();
  void* (*leave_python)();
  void (*enter_python)(void*);
  int (*take_gil)();
  void (*return_gil)(int);
  Object* (*pending_error)();
  Object* none;
};

Api api;

// One entry of one model. Python owns it, and all that it points to.
struct Binding {
  Model* model;
  pthread_mutex_t* lock;
  Object* allocate;  // numpy.empty
  Object* raise;     // Raises the error for a status.
  Object* patience;  // Gives the number of interrupts that end a call from this thread.
  Object** dtypes;   // For each output.
  Object** shapes;   // For each output: a tuple, or null if it is not fixed.
  int entry;
};

constexpr int kContiguousWithFormat = 0x3c, kWritable = 0x1, kFastCall = 0x80;

inline bool has_format(const Buffer& buffer, Format format) {
  if (format.kind == 'V') format.kind = 'u';  // A buffer has no code for bfloat16, so Python passes its bits.
  const char* codes = format.kind == 'f' ? "fde" : format.kind == 'c' ? "Z" : format.kind == 'i' ? "ilqbh" : format.kind == 'u' ? "ILQBH" : "?";
  const char* letters = buffer.format ? buffer.format : "B";
  // A format may begin by naming this machine's byte order.
  const char own_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';
  const char code = letters[letters[0] == '@' || letters[0] == '=' || letters[0] == own_order];
  const bool aligned = (reinterpret_cast<uintptr_t>(buffer.data) & (format.alignment() - 1)) == 0 || buffer.bytes == 0;
  return buffer.item_bytes == format.bytes && code && strchr(codes, code) && aligned;
}

// Also binds the run-time dims that are still negative.
inline bool fits(const Buffer& buffer, const TensorSpec& spec, int64_t* dims) {
  if (buffer.rank != spec.rank || !has_format(buffer, spec.format)) return false;
  for (int axis = 0; axis < spec.rank; ++axis) {
    const int64_t wanted = spec.shape[axis];
    if (wanted < 0 && dims[~wanted] < 0) dims[~wanted] = buffer.shape[axis];
    if (buffer.shape[axis] != (wanted < 0 ? dims[~wanted] : wanted)) return false;
  }
  return true;
}

inline Object* new_array(const Binding& binding, int output, const int64_t* sizes, int rank) {
  Object* const dtype = binding.dtypes[output];
  if (Object* fixed = binding.shapes[output]) return api.call(binding.allocate, fixed, dtype, nullptr);
  Object* const shape = api.new_tuple(rank);
  if (!shape) return nullptr;
  // A size can be negative only if one of the entry's checks is about to fail.
  for (int axis = 0; axis < rank; ++axis) api.set_tuple_item(shape, axis, api.new_int(max(sizes[axis], 0)));
  Object* const array = api.call(binding.allocate, shape, dtype, nullptr);
  api.release(shape);
  return array;
}

inline Object* none() {
  api.retain(api.none);
  return api.none;
}

// Returns a tuple of new arrays, with their addresses in `tensors`. None stands for an output that the program publishes.
inline Object* new_outputs(const Binding& binding, const Entry& entry, const int64_t* dims, void** tensors) {
  const TensorSpec* specs = entry.tensors + entry.input_count;
  int size_count = 1;
  for (int i = 0; i < entry.output_count; ++i) size_count += specs[i].rank;
  auto* sizes = static_cast<int64_t*>(__builtin_alloca(size_count * sizeof(int64_t)));
  entry.output_sizes(dims, sizes);

  Object* const outputs = api.new_tuple(entry.output_count);
  for (int i = 0; outputs && i < entry.output_count; ++i) {
    if (!specs[i].shape) {
      api.set_tuple_item(outputs, i, none());
      continue;
    }
    Object* const array = new_array(binding, i, sizes, specs[i].rank);
    Buffer buffer;
    if (array) api.set_tuple_item(outputs, i, array);
    if (!array || api.get_buffer(array, &buffer, kWritable)) return api.release(outputs), nullptr;
    tensors[i] = buffer.data;
    api.release_buffer(&buffer);
    sizes += specs[i].rank;
  }
  return outputs;
}

// False, with an exception set, if the call fails.
inline bool run_entry(const Binding* binding, const int64_t* dims, void* const* tensors) {
  Model& model = *binding->model;
  const Entry& entry = model.program->entries[binding->entry];
  intptr_t interrupts = 0;
  if (entry.may_run_long) {
    Object* const number = api.call(binding->patience, nullptr);
    if (!number) return false;
    interrupts = reinterpret_cast<intptr_t>(api.int_as_pointer(number));
    api.release(number);
  }
  void* const thread = api.leave_python();
  pthread_mutex_lock(binding->lock);
  int status;
  {
    const interrupt::Watch watch(model, static_cast<int>(interrupts));
    status = entry.run(model, dims, tensors);
  }
  if (status == kOk) pthread_mutex_unlock(binding->lock);
  api.enter_python(thread);
  if (status == kOk) return true;

  // The lock is still held, so the model's message is this call's.
  if (!api.pending_error()) {
    Object* const code = api.new_int(status);
    api.release(api.call(binding->raise, code, nullptr));
    api.release(code);
  }
  pthread_mutex_unlock(binding->lock);
  return false;
}

inline Object* run(const Binding& binding, const Entry& entry, const int64_t* dims, void** tensors) {
  Object* const outputs = new_outputs(binding, entry, dims, tensors + entry.input_count);
  if (!outputs || run_entry(&binding, dims, tensors)) return outputs;
  api.release(outputs);
  return nullptr;
}

// An exception stays set until the call has returned. A ctypes callback would lose one that a signal's handler raises.
inline int call_host(Model& model, int site, const View* views, int count) {
  const int gil = api.take_gil();
  Object* const given[] = {api.new_int(site), api.new_int(reinterpret_cast<intptr_t>(views)), api.new_int(count)};
  Object* const function = static_cast<Object*>(model.host_function);
  Object* const result = given[0] && given[1] && given[2] ? api.call(function, given[0], given[1], given[2], nullptr) : nullptr;
  for (Object* each : given) api.release(each);
  api.release(result);
  api.return_gil(gil);
  return result ? kOk : kRaised;
}

// Returns the tuple of outputs, or None unless the arguments are contiguous arrays of exactly the entry's types.
inline Object* call(Object* self, Object* const* arguments, intptr_t count) {
  const Binding& binding = *static_cast<Binding*>(api.int_as_pointer(api.tuple_item(self, 0)));
  const Entry& entry = binding.model->program->entries[binding.entry];
  if (count != entry.input_count) return none();
  auto* buffers = static_cast<Buffer*>(__builtin_alloca((count + 1) * sizeof(Buffer)));
  auto* tensors = static_cast<void**>(__builtin_alloca((count + entry.output_count + 1) * sizeof(void*)));
  auto* dims = static_cast<int64_t*>(__builtin_alloca((entry.dim_count + 1) * sizeof(int64_t)));
  for (int i = 0; i < entry.dim_count; ++i) dims[i] = -1;

  int held = 0;
  bool all_fit = true;
  for (; all_fit && held < count; ++held) {
    if (api.get_buffer(arguments[held], &buffers[held], kContiguousWithFormat)) {
      api.clear_error();
      all_fit = false;
      break;
    }
    all_fit = fits(buffers[held], entry.tensors[held], dims);
    tensors[held] = buffers[held].data;
  }
  Object* const result = all_fit ? run(binding, entry, dims, tensors) : none();
  while (held) api.release_buffer(&buffers[--held]);
  return result;
}

Method method = {"entry", call, kFastCall, nullptr};

// What Python calls through ctypes, away from the fast path.
struct Bridge {
  Object* (*new_builtin)(Object* self) = [](Object* self) { return api.new_builtin(&method, self, nullptr); };
  // A callback may call the function that it was called from, so the lock is recursive.
  void (*init_lock)(pthread_mutex_t*) = [](pthread_mutex_t* lock) {
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
  };
  int (*lock)(pthread_mutex_t*) = pthread_mutex_lock;
  int (*unlock)(pthread_mutex_t*) = pthread_mutex_unlock;
  void (*set_weight)(Model*, int, void*) = [](Model* model, int number, void* data) {
    model->weights[number].data = data;
    ++model->weights[number].version;
  };
  void (*set_host)(Model*, Object*) = [](Model* model, Object* function) {
    model->host = call_host;
    model->host_function = function;
  };
  bool (*run)(const Binding*, const int64_t* dims, void* const* tensors) = run_entry;
  const char* (*error)(Model*) = [](Model* model) -> const char* { return model->error; };
  const char* (*error_type)(Model*) = [](Model* model) { return model->error_type; };
  const int64_t* (*published)(Model*) = [](Model* model) -> const int64_t* { return model->published.as<int64_t>(); };
};

inline const Bridge* connect(const Api* functions) {
  static constexpr Bridge bridge;
  api = *functions;
  return &bridge;
}

}  // namespace python
}  // namespace
}  // namespace mscc
