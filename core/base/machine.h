// What this process may use. A container's limits count, which the C library does not look at.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace eligo {

// The tightest quota of its control groups, in processors, rounded up. `root` stands for "/".
std::optional<int64_t> QuotaThreads(const std::filesystem::path& root);

// The processors that it may run on, or that quota if it is less.
int UsableThreads(const std::filesystem::path& root = "/");

// The physical memory in bytes, or its control group's limit if that is less.
int64_t UsableMemory(const std::filesystem::path& root = "/");

struct GpuMemory {
  int64_t used_bytes = 0;  // By every process.
  int64_t total_bytes = 0;
};

}  // namespace eligo
