#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace eligo {

inline std::string SafetensorsFile(const std::string& header, const std::string& data = "") {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
}

inline std::string OneTensor(std::string_view type, std::string_view shape,
                             std::string_view offsets, const std::string& data) {
  return SafetensorsFile(absl::StrCat(R"({"x": {"dtype": ")", type, R"(", "shape": )", shape,
                                      R"(, "data_offsets": )", offsets, "}}"),
                         data);
}

}  // namespace eligo
