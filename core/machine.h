// What this process may use. A container's limits count, which the C library does not look at.
#pragma once

#include <cstdint>
#include <filesystem>

namespace eligo {

// The processors that it may run on, or its control group's quota, rounded up, if that is less.
// `root` stands for "/".
int UsableThreads(const std::filesystem::path& root = "/");

// The physical memory in bytes, or its control group's limit if that is less.
int64_t UsableMemory(const std::filesystem::path& root = "/");

}  // namespace eligo
