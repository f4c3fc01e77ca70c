#include "core/formats/safetensors.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/buffer.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {
namespace {

constexpr uint64_t kMaxHeaderBytes = uint64_t{16} << 20;
constexpr std::string_view kMetadata = "__metadata__";

// 0 for a type that is not floating-point.
size_t FloatWidth(std::string_view type) {
  if (type == "F64") return 8;
  if (type == "F32") return 4;
  return type == "F16" || type == "BF16" ? 2 : 0;
}

template <typename T>
T Load(std::string_view bytes, size_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

absl::Status Malformed(std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("not a whole safetensors file: ", Printable(why)));
}

// Throws where the entry lacks a key or has the wrong JSON type.
absl::StatusOr<StoredTensor> ParseEntry(const std::string& name, const nlohmann::json& entry,
                                        std::string_view data) {
  StoredTensor tensor{.type = entry.at("dtype").get<std::string>()};
  const nlohmann::json& shape = entry.at("shape");
  const nlohmann::json& offsets = entry.at("data_offsets");
  const auto is_size = [](const nlohmann::json& number) {
    return number.is_number_unsigned() && number.get<int64_t>() >= 0;
  };
  if (!std::ranges::all_of(shape, is_size) || !std::ranges::all_of(offsets, is_size)) {
    return Malformed(absl::StrCat("tensor \"", name, "\" has a bad shape or offset"));
  }
  tensor.shape = shape.get<Shape>();
  const auto [begin, end] = offsets.get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > data.size()) {
    return Malformed(absl::StrCat("tensor \"", name, "\" ends after the file does"));
  }
  tensor.bytes = data.substr(begin, end - begin);
  const size_t width = FloatWidth(tensor.type);
  if (width != 0 && (tensor.bytes.size() % width != 0 ||
                     tensor.bytes.size() / width != ElementCount(tensor.shape))) {
    return Malformed(absl::StrCat("tensor \"", name, "\" has ", tensor.bytes.size(),
                                  " bytes for the shape ", ShapeToString(tensor.shape)));
  }
  return tensor;
}

}  // namespace

template <typename Real>
absl::Status StoredTensor::CopyTo(std::span<Real> values) const {
  const auto fill = [&](auto load) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Real>(load(i));
    return absl::OkStatus();
  };
  if (type == "F64") return fill([&](size_t i) { return Load<double>(bytes, i); });
  if (type == "F32") return fill([&](size_t i) { return Load<float>(bytes, i); });
  if (type == "F16") return fill([&](size_t i) { return Load<_Float16>(bytes, i); });
  if (type == "BF16") {
    return fill(
        [&](size_t i) { return std::bit_cast<float>(uint32_t{Load<uint16_t>(bytes, i)} << 16); });
  }
  return absl::InvalidArgumentError(
      absl::StrCat("its type is ", Printable(type, 32), ", and not F16, BF16, F32 or F64"));
}
template absl::Status StoredTensor::CopyTo(std::span<float>) const;
template absl::Status StoredTensor::CopyTo(std::span<double>) const;

absl::StatusOr<Safetensors> ParseSafetensors(std::string_view file) {
  if (file.size() < sizeof(uint64_t)) return Malformed("it is too short");
  const auto header_size = Load<uint64_t>(file, 0);
  file.remove_prefix(sizeof(uint64_t));
  if (header_size > std::min(kMaxHeaderBytes, uint64_t{file.size()})) {
    return Malformed("it does not begin with a header");
  }
  try {
    const auto header = nlohmann::json::parse(file.substr(0, header_size));
    Safetensors contents;
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name != kMetadata) {
        ELIGO_ASSIGN_OR_RETURN(contents.tensors[name],
                               ParseEntry(name, entry, file.substr(header_size)));
      } else if (!entry.is_null()) {
        entry.get_to(contents.metadata);
      }
    }
    return contents;
  } catch (const nlohmann::json::exception& error) {
    return Malformed(error.what());
  }
}

absl::Status CheckSafetensorsFile(const std::filesystem::path& path) {
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  ELIGO_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  // Only the header's pages are ever touched.
  Buffer bytes = Buffer::Uninitialized(size);
  const std::span<char> room = bytes.Mutable<char>();
  if (size >= sizeof(uint64_t)) {
    ELIGO_RETURN_IF_ERROR(file.Read(room.first(sizeof(uint64_t))).status());
    const std::span<char> rest = room.subspan(sizeof(uint64_t));
    const uint64_t header =
        std::min({Load<uint64_t>(bytes.bytes(), 0), kMaxHeaderBytes, rest.size()});
    ELIGO_RETURN_IF_ERROR(file.Read(rest.first(header)).status());
  }
  return ParseSafetensors(bytes.bytes()).status();
}

absl::Status WriteSafetensors(const std::filesystem::path& path, const Safetensors& contents) {
  // Widest first and the header padded, so that every tensor is aligned for readers that map the
  // file.
  std::vector<std::pair<std::string, StoredTensor>> tensors(contents.tensors.begin(),
                                                            contents.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& entry) { return FloatWidth(entry.second.type); });
  nlohmann::json header = {{kMetadata, contents.metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.type},
                    {"shape", tensor.shape},
                    {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t size = text.size();

  ELIGO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path.parent_path()));
  ELIGO_RETURN_IF_ERROR(file.Write({reinterpret_cast<const char*>(&size), sizeof(size)}));
  ELIGO_RETURN_IF_ERROR(file.Write(text));
  for (const auto& [name, tensor] : tensors) ELIGO_RETURN_IF_ERROR(file.Write(tensor.bytes));
  return file.Commit(path);
}

}  // namespace eligo
