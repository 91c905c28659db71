// This process as one rank of an MPI job: joining it, agreeing with the other ranks on what comes next, and leaving.
//
// MPI itself hangs or corrupts memory when ranks call different things. So each rank first announces its intent, in
// a small collective that is the same for all intents. Failing and leaving are intents too.
#pragma once

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>
#include <time.h>

#include "cpu_count.h"
#include "model.h"

namespace mscc {
namespace {
namespace mpi {

constexpr double kDefaultTimeout = 1800;
// How long a rank that has failed gives the others to print their own errors.
constexpr double kGraceSeconds = 3;
constexpr double kForever = 1e300;

// In words, since those are what an error shows. Equal words mean an equal intent.
struct Intent {
  char text[400];

  __attribute__((format(printf, 2, 3))) void set(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
  }

  // What follows a line break is detail, such as a source line, on which ranks may differ.
  int64_t digest() const {
    uint64_t hash = 14695981039346656037u;
    for (const char* letter = text; *letter && *letter != '\n'; ++letter) hash = (hash ^ static_cast<uint8_t>(*letter)) * 1099511628211u;
    return hash >> 1;
  }
};

struct Job {
  int rank, size;
  double timeout;
  // With more ranks than CPUs, one that spins keeps the rank that it waits for from running.
  bool is_crowded;
  bool started_mpi;
  pid_t process;
  const char* problem;
};

inline const Job& job();

[[noreturn]] inline void end_job(const char* why, const char* detail = "") {
  fprintf(stderr, "mscc: rank %d ends the job: %s%s\n", job().rank, why, detail);
  fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, 1);
  _exit(1);
}

inline bool is_done(MPI_Request& request) {
  int done = 0;
  if (MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) end_job("MPI reported an error");
  return done;
}

// Polls, since MPI's own waits spin without limit. A collective cannot be withdrawn, so giving up ends the job.
template <class Ready>
void poll_until(Ready ready, double timeout, const char* complaint, const char* detail = "") {
  const double start = MPI_Wtime(), spin = job().is_crowded ? 2e-5 : 5e-2;
  while (!ready()) {
    const double waited = MPI_Wtime() - start;
    if (waited > timeout) end_job(complaint, detail);
    const timespec pause = {0, waited < 1 ? 20000 : 1000000};
    if (waited > spin) nanosleep(&pause, nullptr);
  }
}

class Agreement {
 public:
  void propose(const Intent& intent) {
    own_[0] = intent.digest();
    own_[1] = -own_[0];
    MPI_Iallreduce(own_, extremes_, 2, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD, &request_);
  }

  bool is_settled() { return is_done(request_); }
  bool is_unanimous() const { return extremes_[0] == -extremes_[1]; }

  // All ranks have seen that they differ, so all get here. Each learns what one that differs from it meant to do.
  void explain(const Intent& intent, char* message, size_t room) const {
    const int nobody = job().size;
    int candidates[2] = {own_[0] == extremes_[0] ? job().rank : nobody, own_[1] == extremes_[1] ? job().rank : nobody};
    MPI_Allreduce(MPI_IN_PLACE, candidates, 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    Intent theirs[2] = {intent, intent};
    for (int side = 0; side < 2; ++side) MPI_Bcast(&theirs[side], sizeof(Intent), MPI_BYTE, candidates[side], MPI_COMM_WORLD);
    const int other = own_[0] == extremes_[0];
    snprintf(message, room, "the ranks disagree:\n  rank %d %s\n  rank %d %s", job().rank, intent.text, candidates[other], theirs[other].text);
  }

 private:
  int64_t own_[2], extremes_[2];
  MPI_Request request_ = MPI_REQUEST_NULL;
};

// Tells the other ranks of something that exchanges no data. False if they meant to do something else.
inline bool announce(const Intent& intent, double timeout, const char* complaint) {
  Agreement agreement;
  agreement.propose(intent);
  poll_until([&] { return agreement.is_settled(); }, timeout, complaint);
  char unused[1];
  if (!agreement.is_unanimous()) agreement.explain(intent, unused, sizeof unused);
  return agreement.is_unanimous();
}

// Returns when all ranks are leaving. Until then, each collective of the others fails.
inline void leave(bool has_failed) {
  Intent intent;
  intent.set("has reached the end of its program\n%s", has_failed ? "    after an error" : "");
  while (!announce(intent, has_failed ? kGraceSeconds : kForever, "it has failed")) {
  }
}

inline bool is_running() {
  int started = 0, finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started && !finished;
}

inline void stop_mpi() {
  if (job().started_mpi && job().process == getpid() && is_running()) MPI_Finalize();
}

// The launcher's own count. It may have put each rank on a machine of its own.
inline bool was_launched_with_others() {
  const char* const names[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
  for (const char* name : names) {
    if (const char* text = getenv(name)) return strtoll(text, nullptr, 10) > 1;
  }
  return false;
}

inline Job join() {
  Job job = {0, 1, kDefaultTimeout, false, false, getpid(), nullptr};
  int started = 0, provided = 0;
  MPI_Initialized(&started);
  job.started_mpi = !started && MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS;
  if (!is_running()) return job;
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  job.is_crowded = ranks_on_this_machine() > cpus_for_all_ranks();
  if (const char* text = getenv("MSCC_MPI_TIMEOUT")) {
    char* end;
    job.timeout = strtod(text, &end);
    if (*end || !(job.timeout > 0)) job.problem = "MSCC_MPI_TIMEOUT must be a positive number of seconds";
  }
  // Another MPI's launcher starts each process as a job of its own, and they would all train alone.
  if (job.size == 1 && (ranks_on_this_machine() > 1 || was_launched_with_others())) {
    job.problem = "this process was started by the mpiexec of one MPI and built against another; name the right mpicc in MPICC";
  }
  return job;
}

inline const Job& job() {
  static const Job joined = join();
  return joined;
}

// Joins the job, unless the program already has.
inline int check_job(Model& model) {
  const char* problem = job().problem;
  if (job().process != getpid()) problem = "a forked process is not a rank of the job";
#ifndef MSCC_HOSTED
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whoever calls it.
  [[maybe_unused]] static const int hooked = [] {
    const auto on_finalize = [](MPI_Comm, int, void*, void*) { return leave(false), int{MPI_SUCCESS}; };
    int key;
    if (!is_running()) return 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    return atexit(stop_mpi);
  }();
#endif
  if (!problem && !is_running()) problem = "MPI has been finalized, or could not start";
  return problem ? model.fail(kCommunication, "%s", problem) : kOk;
}

}  // namespace mpi
}  // namespace
}  // namespace mscc
