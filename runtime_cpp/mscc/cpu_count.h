// How many threads the process should use. In a container that is often far fewer than the machine has.
#pragma once

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base.h"

namespace mscc {
namespace {

constexpr int kMaxPath = 1024;

// The positive integer that `text` spells, capped at kMaxThreads, or 0 if it spells none.
inline int parse_thread_count(const char* text) {
  if (!text) return 0;
  char* end;
  const long long count = strtoll(text, &end, 10);
  return *end == '\0' && count > 0 ? lesser(count, kMaxThreads) : 0;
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

// One control group's quota in CPUs, rounded up. No limit is spelled "max" in version 2 and -1 in version 1.
inline int group_quota(const char* directory) {
  long long quota, period, unused;
  const bool found = read_integers(directory, "cpu.max", &quota, &period) == 2 ||
                     (read_integers(directory, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                      read_integers(directory, "cpu.cfs_period_us", &period, &unused) == 1);
  return found && quota > 0 && period > 0 ? lesser((quota - 1) / period + 1, kMaxThreads) : kMaxThreads;
}

// The tightest quota on the groups listed in the file `membership`, and on their ancestors. Walking up also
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
    for (char* cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
      *cut = '\0';
      if (snprintf(directory, sizeof directory, "%s/%s%s", mount, controllers, path) >= kMaxPath) continue;
      cpus = lesser(cpus, group_quota(directory));
    }
  }
  fclose(file);
  return cpus;
}

inline int usable_cpus() {
  int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
  cpus = lesser(cpus, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
  return greater(1, lesser(cpus, kMaxThreads));
}

inline int configured_thread_count() {
  const int requested = parse_thread_count(getenv("MSCC_NUM_THREADS"));
  return requested ? requested : usable_cpus();
}

}  // namespace
}  // namespace mscc
