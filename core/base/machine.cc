#include "core/base/machine.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

// The folders of this process's control groups and of their ancestors, in both versions of the
// layout. In a container only the topmost may exist.
std::vector<fs::path> ControlGroups(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const fs::path& name : fs::path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<int64_t> Limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace

std::optional<int64_t> QuotaThreads(const fs::path& root) {
  std::optional<int64_t> least;
  for (const fs::path& group : ControlGroups(root)) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota <= 0 || period <= 0) continue;
    const int64_t threads = (quota + period - 1) / period;
    least = std::min(least.value_or(threads), threads);
  }
  return least;
}

int UsableThreads(const fs::path& root) {
  cpu_set_t allowed;
  const int64_t cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::min(cpus, QuotaThreads(root).value_or(cpus)));
}

int64_t UsableMemory(const fs::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : ControlGroups(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(group / name) >> limit) bytes = std::min(bytes, limit);
    }
  }
  std::array<int64_t, 6> pages{};
  std::ifstream sizes(root / "proc/self/statm");
  for (int64_t& count : pages) sizes >> count;
  for (const auto& [resource, taken] : {std::pair(RLIMIT_AS, pages[0]), {RLIMIT_DATA, pages[5]}}) {
    if (const std::optional<int64_t> limit = Limit(resource)) {
      bytes = std::clamp<int64_t>(*limit - taken * sysconf(_SC_PAGESIZE), 0, bytes);
    }
  }
  return bytes;
}

void TuneAllocator() {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
  // Large blocks go back to the system when they are freed, so that each thread keeps none.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  // Each thread's arena would take 64 MiB of it.
  if (Limit(RLIMIT_AS)) mallopt(M_ARENA_MAX, 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

void SetThreadStacks(size_t bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace eligo
