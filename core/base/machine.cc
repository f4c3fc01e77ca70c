#include "core/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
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
  const int64_t processors = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                                 ? CPU_COUNT(&allowed)
                                 : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::min(processors, QuotaThreads(root).value_or(processors)));
}

int64_t UsableMemory(const fs::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : ControlGroups(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(group / name) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace eligo
