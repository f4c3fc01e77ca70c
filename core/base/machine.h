// What this process may use. A container's limits count, which the C library does not look at.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace eligo {

// The tightest quota of its control groups, in CPUs, rounded up. `root` stands for "/".
std::optional<int64_t> QuotaThreads(const std::filesystem::path& root);

// The CPUs that it may run on, or that quota if it is less.
int UsableThreads(const std::filesystem::path& root = "/");

// In bytes, the least of the physical memory, its control group's limit, and what is left of its
// own limits on data and address space.
int64_t UsableMemory(const std::filesystem::path& root = "/");

// The share of that which jobs may take.
inline int64_t MemoryForJobs() { return UsableMemory() / 10 * 8; }

// Keeps what the process takes close to what it has allocated. It comes before any other thread.
void TuneAllocator();

// For the threads that start from now on. A limit on data counts all of each stack.
void SetThreadStacks(size_t bytes);

struct GpuMemory {
  int64_t used_bytes = 0;  // By every process.
  int64_t total_bytes = 0;
};

}  // namespace eligo
