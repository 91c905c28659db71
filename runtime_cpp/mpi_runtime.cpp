// What Python needs of MPI: joining and leaving the job, and the collectives of eager mode.
#define MSCC_HOSTED
#include <dlfcn.h>

#include "mscc/mpi/collectives.h"

#define MSCC_EXPORT extern "C" __attribute__((visibility("default")))

namespace {

thread_local mscc::Model errors;

// Null, or else what went wrong.
const char* outcome(int status) { return status == mscc::kOk ? nullptr : errors.error; }

// MPICH and Open MPI both have this extension, and other MPIs may not.
bool is_cuda_aware() {
  Dl_info self;
  void* const library = dladdr(reinterpret_cast<void*>(is_cuda_aware), &self) ? dlopen(self.dli_fname, RTLD_LAZY) : nullptr;
  void* query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
  if (!query && library) query = dlsym(library, "MPIX_Query_cuda_support");
  return query && reinterpret_cast<int (*)()>(query)() == 1;
}

}  // namespace

MSCC_EXPORT const char* mscc_join(int* rank, int* size, int* reads_gpu) {
  using namespace mscc;
  if (const char* problem = mpi::problem_of_collectives()) return problem;
  mpi::connect(mpi::Deadline());
  *rank = mpi::job.rank;
  *size = mpi::job.size;
  *reads_gpu = is_cuda_aware();
  return nullptr;
}

MSCC_EXPORT const char* mscc_exchange(int kind, char type, int bytes, const void* sent, void* received, int64_t count, int root) {
  using namespace mscc;
  const mpi::Exchange exchange = {static_cast<mpi::Kind>(kind), {type, static_cast<int8_t>(bytes)}, sent, received, count, root, false, ""};
  const int status = mpi::start(errors, exchange, mpi::job.size);
  if (status != kOk && status != kCommunication) mpi::report_failure(errors, status);
  return outcome(status ? status : mpi::wait(errors));
}

MSCC_EXPORT void mscc_leave(int status) { mscc::mpi::stop(status); }
