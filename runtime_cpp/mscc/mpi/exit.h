// How a rank leaves the job, however its program ends, so that no other rank waits for it in vain.
#pragma once

#include <sys/socket.h>

#include "agreement.h"

namespace mscc {
namespace {
namespace mpi {

// How long a rank that has failed gives the others to print their own errors.
constexpr double kGraceSeconds = 3;
constexpr double kForever = 1e300;

// With an exit status of 0 it waits for the others. With any other it waits briefly, and then ends them all.
inline void leave(int status) {
  if (!job.is_expected || !is_running()) return;
  pthread_once(&job.once, join);
  if (job.process != getpid()) return;
  const Deadline grace = {kGraceSeconds, "it has failed, and no longer ", status};
  const Deadline at_start = status ? grace : Deadline();
  at_start.wait(claim, "waits for another thread's collective");
  connect(at_start);
  const Intent intent = Intent::of(kWaits, "has reached the end of its program\n%s", status ? "    after an error" : "");
  disconnect(intent, status ? grace : Deadline{kForever});
  unclaim();
}

// Whoever has started MPI also finalizes it, unless the program has failed. A launcher that sees a rank go without
// finalizing kills the others, and may then report their signal in place of its status.
inline void stop(int status) {
  if (job.process != getpid()) return;
  const bool has_met_all = job.is_expected;
  leave(status);
  if ((job.started_mpi || (status && has_met_all)) && is_running()) MSCC_MPI(MPI_Finalize);
}

#ifdef __GLIBC__
// MPICH's launcher overlooks a rank that fails before MPI_Init, and the others would wait there. Told through PMI, its
// protocol, it ends the job. A rank's children inherit PMI_FD too, so the socket must lead to this process's parent.
MSCC_ANY_CPU inline void abort_before_start(int status, void*) {
  const char *const number = getenv("PMI_FD"), *const size = getenv("PMI_SIZE");
  if (!(status & 255) || !number || !size || strtol(size, nullptr, 10) < 2) return;
  const int channel = strtol(number, nullptr, 10);
  ucred peer;
  socklen_t length = sizeof peer;
  if (getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &length) || peer.pid != getppid()) return;
  int started = 0;
  if (MPI_Initialized(&started) != MPI_SUCCESS || started) return;
  flush_to_launcher();
  dprintf(channel, "cmd=abort exitcode=%d\n", status & 255);
}

MSCC_ANY_CPU __attribute__((constructor)) void watch_early_exit() {
  if (!job.watches_early_exit) job.watches_early_exit = on_exit(abort_before_start, nullptr) == 0;
}
#endif

// Has `leave` run when MPI is finalized, or the process exits. Only glibc tells a handler the exit status.
inline void watch_finalize() {
  if (__atomic_load_n(&job.watches_finalize, __ATOMIC_RELAXED) || !is_running()) return;
  if (__atomic_test_and_set(&job.watches_finalize, __ATOMIC_RELAXED)) return;
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whoever calls it.
  const auto on_finalize = [](MPI_Comm, int, void*, void*) { return leave(0), int{MPI_SUCCESS}; };
  int key;
  MSCC_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MSCC_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, nullptr);
#ifdef __GLIBC__
  on_exit([](int status, void*) { stop(status & 255); }, nullptr);
#else
  atexit([] { stop(0); });
#endif
}

// Comes before a model with collectives is made, so that the others learn of a rank that ends before its first one.
// It starts nothing, since the program may yet call MPI_Init.
__attribute__((noinline)) inline void expect_collectives() {
  job.is_expected = true;
  if (!is_running()) return;
  pthread_once(&job.once, join);
  if (job.process == getpid() && may_call_mpi_here()) watch_finalize();
}

// Joins the job, if this is the first that the process asks of it. Null, or else why that has failed.
inline const char* problem_of_joining() {
  pthread_once(&job.once, join);
  if (job.process == getpid() && is_running() && may_call_mpi_here()) watch_finalize();
  return *job.problem ? job.problem : nullptr;
}

// Returns null if this thread may do a collective, or else why it may not.
inline const char* problem_of_collectives() {
  if (const char* problem = problem_of_joining()) return problem;
  if (job.process != getpid()) return "a forked process is not a rank of the job";
  if (!is_running()) return "MPI has been finalized";
  if (may_call_mpi_here()) return nullptr;
  return "MPI may be called only by the thread that started it; call collectives there, or ask MPI_Init_thread for "
         "MPI_THREAD_SERIALIZED";
}

}  // namespace mpi
}  // namespace
}  // namespace mscc
