// This process as one rank of an MPI job: what all of mscc's libraries in it share, and how they call MPI.
#pragma once

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>

#include "../core/model.h"
#include "../cpu/cpu_count.h"
#include "../cpu/processor.h"

// A rank that has missed a step cannot catch up with the others, so any error of MPI's ends the job.
#define MSCC_MPI(function, ...) mscc::mpi::check_code(function(__VA_ARGS__), #function)

struct MsccMpiJob {
  pthread_once_t once = PTHREAD_ONCE_INIT;
  pid_t process = 0;
  int rank = 0, size = 1, thread_level = MPI_THREAD_SINGLE;
  double timeout = 1800;
  // With more ranks than CPUs, one that spins keeps the rank that it waits for from running.
  bool is_crowded = false;
  bool started_mpi = false, watches_finalize = false, watches_early_exit = false;
  // Whether the other ranks may wait for this one, even if it has done no collective yet.
  bool is_expected = false;
  // Set while a thread has collectives in flight.
  bool is_busy = false;
  char problem[200] = {};

  // The rest belongs to `agreement.h`, and the handles are valid while it is connected.
  bool is_connected = false;
  MPI_Comm communicator = {};
  MPI_Datatype ballot_type = {};
  MPI_Op tally = {};
  void* notices = nullptr;
  int64_t agreements = 0, calls_since_agreement = 0;
};

// Ranks may reach one collective through different libraries, so a process has one communicator: the linker makes all
// these definitions one. The number must change with the struct, and with what the ranks send each other.
extern "C" {
__attribute__((weak, visibility("default"))) MsccMpiJob mscc_mpi_job_1;
}

namespace mscc {
namespace {
namespace mpi {

using Job = MsccMpiJob;
constexpr Job& job = mscc_mpi_job_1;

// A launcher that is told to abort drops what it has not yet printed. So this waits until it has emptied the pipes of
// stdout and stderr, for ten seconds at most, and then gives it time to pass the text on.
MSCC_ANY_CPU inline void flush_to_launcher() {
  fflush(nullptr);
  const timespec pause = {0, 10000000};
  int pauses = 0;
  for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; ++stream) {
    struct stat file;
    if (fstat(stream, &file) || !S_ISFIFO(file.st_mode)) continue;
    for (int unread = 0; pauses < 1000 && !ioctl(stream, FIONREAD, &unread) && unread; ++pauses) nanosleep(&pause, nullptr);
  }
  const timespec relay = {0, 500000000};
  nanosleep(&relay, nullptr);
}

[[noreturn]] inline void end_job(const char* why, const char* detail = "", int status = 1) {
  fprintf(stderr, "mscc: rank %d ends the job: %s%s\n", job.rank, why, detail);
  flush_to_launcher();
  job.process = 0;  // MPI_Abort may call `exit`, whose handlers must not wait for anybody.
  MPI_Abort(MPI_COMM_WORLD, status);
  _exit(status);
}

inline void check_code(int code, const char* function) {
  if (code == MPI_SUCCESS) return;
  char why[80], detail[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  snprintf(why, sizeof why, "%s failed with error %d: ", function, code);
  end_job(why, MPI_Error_string(code, detail, &length) == MPI_SUCCESS ? detail : "");
}

inline bool is_done(MPI_Request& request) {
  int done = 0;
  MSCC_MPI(MPI_Test, &request, &done, MPI_STATUS_IGNORE);
  return done;
}

// How long to wait for the other ranks. A collective cannot be withdrawn, so giving up ends the job.
struct Deadline {
  double seconds = job.timeout;
  const char* complaint = "MSCC_MPI_TIMEOUT has passed, and still no answer came while this rank ";
  int status = 1;
  double start = MPI_Wtime();

  // Polls, since MPI's own waits spin without limit.
  template <class Ready>
  void wait(Ready ready, const char* activity) const {
    const double spin = job.is_crowded ? 2e-5 : 5e-2;
    while (!ready()) {
      const double waited = MPI_Wtime() - start;
      if (waited > seconds) end_job(complaint, activity, status);
      const timespec pause = {0, waited < 1 ? 20000 : 1000000};
      if (waited > spin) nanosleep(&pause, nullptr);
    }
  }
};

inline bool has_started() {
  int started = 0;
  MSCC_MPI(MPI_Initialized, &started);
  return started;
}

inline bool is_running() {
  int finished = 0;
  MSCC_MPI(MPI_Finalized, &finished);
  return has_started() && !finished;
}

inline bool claim() { return !__atomic_test_and_set(&job.is_busy, __ATOMIC_ACQUIRE); }
inline void unclaim() { __atomic_clear(&job.is_busy, __ATOMIC_RELEASE); }

inline bool may_call_mpi_here() {
  int is_main = 1;
  if (job.thread_level < MPI_THREAD_SERIALIZED) MSCC_MPI(MPI_Is_thread_main, &is_main);
  return is_main;
}

// Returns the launcher's own count. It may have put each rank on a machine of its own.
inline bool was_launched_with_others() {
  const char* const names[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
  for (const char* name : names) {
    if (const char* text = getenv(name)) return strtoll(text, nullptr, 10) > 1;
  }
  return false;
}

// MPI_Init waits without limit for a rank that has already gone, so another thread keeps the time.
inline int start_mpi() {
  static bool has_returned;
  const auto keep_time = [](void*) -> void* {
    const timespec tick = {0, 10000000};
    for (double waited = 0; !__atomic_load_n(&has_returned, __ATOMIC_RELAXED); waited += 0.01) {
      if (waited > job.timeout) {
        fputs("mscc: MSCC_MPI_TIMEOUT has passed, and still not all ranks have started MPI\n", stderr);
        _exit(1);
      }
      nanosleep(&tick, nullptr);
    }
    return nullptr;
  };
  pthread_t timer;
  const bool is_timed = was_launched_with_others() && pthread_create(&timer, nullptr, keep_time, nullptr) == 0;
  int provided = 0;
  const int code = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  __atomic_store_n(&has_returned, true, __ATOMIC_RELAXED);
  if (is_timed) pthread_join(timer, nullptr);
  return code;
}

// Starts MPI, unless the program has, and learns this rank's place. It sends no message of its own.
inline void join() {
  const auto complain = [](const char* problem) { snprintf(job.problem, sizeof job.problem, "%s", problem); };
  job.process = getpid();
  if (const char* text = getenv("MSCC_MPI_TIMEOUT")) {
    char* end;
    const double seconds = strtod(text, &end);
    if (!*end && seconds > 0) job.timeout = seconds;
    else complain("MSCC_MPI_TIMEOUT must be a positive number of seconds");
  }
  if (!has_started()) {
    if (const int code = start_mpi()) snprintf(job.problem, sizeof job.problem, "MPI_Init_thread failed with error %d", code);
    else job.started_mpi = true;
  }
  if (!is_running()) return *job.problem ? void() : complain("MPI has been finalized");
  MSCC_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &job.rank);
  MSCC_MPI(MPI_Comm_size, MPI_COMM_WORLD, &job.size);
  MSCC_MPI(MPI_Query_thread, &job.thread_level);
  job.is_crowded = ranks_on_this_machine() > cpus_for_all_ranks();
  // Another MPI's launcher starts each process as a job of its own, and they would all train alone.
  if (job.size == 1 && (ranks_on_this_machine() > 1 || was_launched_with_others())) {
    complain("this process was started by the mpiexec of one MPI and built against another; name the right mpicc in MPICC");
  }
}

}  // namespace mpi
}  // namespace
}  // namespace mscc
