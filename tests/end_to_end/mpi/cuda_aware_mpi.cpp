// Makes an MPI take the memory of the emulated GPU, whose addresses have one high bit set.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

constexpr uintptr_t kDeviceBit = uintptr_t{1} << 53;

static void* behind(const void* pointer) { return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(pointer) % kDeviceBit); }

extern "C" int MPIX_Query_cuda_support() { return 1; }

extern "C" int MPI_Allreduce(const void* sent, void* received, int count, MPI_Datatype type, MPI_Op op, MPI_Comm group) {
  if (behind(received) == received) return PMPI_Allreduce(sent, received, count, type, op, group);
  dprintf(1, "%d elements from the GPU\n", count);
  return PMPI_Allreduce(behind(sent), behind(received), count, type, op, group);
}
