// How many threads the process should use. In a container that is often far fewer than the machine has.
#pragma once

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../host/threads.h"

namespace mscc {
namespace {

constexpr int kMaxPath = 1024;

// Returns the positive integer that `text` holds, capped at kMaxThreads, or 0 if it holds none.
inline int parse_thread_count(const char* text) {
  if (!text) return 0;
  char* end;
  const long long count = strtoll(text, &end, 10);
  return *end == '\0' && count > 0 ? min(count, kMaxThreads) : 0;
}

// Reads up to two integers from the start of a file, and returns how many there were.
inline int read_integers(const char* directory, const char* name, long long* first, long long* second) {
  char path[2 * kMaxPath];
  snprintf(path, sizeof path, "%s/%s", directory, name);
  FILE* file = fopen(path, "re");
  if (!file) return 0;
  const int found = fscanf(file, "%lld %lld", first, second);
  fclose(file);
  return found;
}

// Returns one control group's quota in CPUs, rounded up. No limit is written "max" in version 2 and -1 in version 1.
inline int group_quota(const char* directory) {
  long long quota, period, unused;
  const bool found = read_integers(directory, "cpu.max", &quota, &period) == 2 ||
                     (read_integers(directory, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                      read_integers(directory, "cpu.cfs_period_us", &period, &unused) == 1);
  return found && quota > 0 && period > 0 ? min((quota - 1) / period + 1, kMaxThreads) : kMaxThreads;
}

inline bool lists_cpu(const char* controllers) {
  char list[kMaxPath];
  snprintf(list, sizeof list, ",%s,", controllers);
  return strstr(list, ",cpu,");
}

// Returns the tightest quota on the groups listed in the file `membership`, and on their ancestors. Walking up also
// finds the limit in a container that mounts its own group as the root.
inline int cgroup_quota(const char* membership, const char* mount) {
  FILE* file = fopen(membership, "re");
  if (!file) return kMaxThreads;
  int cpus = kMaxThreads;
  char line[kMaxPath / 2], directory[kMaxPath];
  while (fgets(line, sizeof line, file)) {  // "id:controllers:path", with no controllers in version 2.
    line[strcspn(line, "\n")] = '\0';
    char* controllers = strchr(line, ':');
    char* path = controllers ? strchr(++controllers, ':') : nullptr;
    if (!path) continue;
    *path++ = '\0';
    // A folder of version 1 may list its controllers in another order than this line, or be named for `cpu` alone.
    const char* const folders[] = {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"};
    const int folder_count = lists_cpu(controllers) ? sizeof folders / sizeof *folders : 1;
    for (char* cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
      *cut = '\0';
      for (int i = 0; i < folder_count; ++i) {
        if (snprintf(directory, sizeof directory, "%s/%s%s", mount, folders[i], path) >= kMaxPath) continue;
        cpus = min(cpus, group_quota(directory));
      }
    }
  }
  fclose(file);
  return cpus;
}

inline int usable_cpus([[maybe_unused]] int process = 0) {
  int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(process, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
  cpus = min(cpus, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
  return max(1, min(cpus, kMaxThreads));
}

// MPI's launchers tell this number. Slurm's list, such as "4(x2),3", starts with its fullest machine.
inline int ranks_on_this_machine() {
  const char* const names[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"};
  for (const char* name : names) {
    if (const char* text = getenv(name)) return max(1, min(strtoll(text, nullptr, 10), 1 << 20));
  }
  return 1;
}

// The launcher may have bound each rank to a part of what it has itself.
inline int cpus_for_all_ranks() {
#ifdef __linux__
  if (ranks_on_this_machine() > 1) return max(usable_cpus(), usable_cpus(getppid()));
#endif
  return usable_cpus();
}

inline int configured_thread_count() {
#ifdef MSCC_THREADS
  static_assert(MSCC_THREADS >= 1 && MSCC_THREADS <= kMaxThreads);
  return MSCC_THREADS;
#endif
  if (const int requested = parse_thread_count(getenv("MSCC_NUM_THREADS"))) return requested;
  const int ranks = ranks_on_this_machine();
  return ranks == 1 ? usable_cpus() : max(1, min(usable_cpus(), cpus_for_all_ranks() / ranks));
}

}  // namespace
}  // namespace mscc
