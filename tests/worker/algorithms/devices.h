// Tests that run on a device. CTest runs those with "cuda" in their names apart, under the label
// gpu.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "worker/backends/torch_loader.h"
#include "worker/device/gpu.h"

namespace eligo {

// For a fixture's SetUp. A GPU that is there and cannot be used is a failure.
inline void SkipUnlessPresent(std::string_view device) {
  if (!device.starts_with("cuda")) return;
  const absl::Status gpu = LoadFromTorch<Gpus>().value()->open(0).status();
  if (absl::IsNotFound(gpu)) GTEST_SKIP() << gpu.message();
  ASSERT_TRUE(gpu.ok()) << gpu;
}

}  // namespace eligo
