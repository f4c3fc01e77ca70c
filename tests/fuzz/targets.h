// The readers of bytes that come from outside, as fuzz targets. tools/fuzz runs them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace eligo::fuzz {

struct Target {
  std::string_view name;
  // Returns whether the input was accepted, and aborts if the reader breaks its contract.
  bool (*read)(std::string_view input);
  // Inputs that it accepts. The working directory must be the project's.
  std::vector<std::string> (*seeds)();
};

std::span<const Target> Targets();

}  // namespace eligo::fuzz
