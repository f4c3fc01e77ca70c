#include "core/formats/code_archive.h"

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/wording.h"
#include "utf8_validity.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// What a folder gathers by being worked in, and would change the hash from one run to the next.
bool IsLeftOut(const fs::path& path) {
  std::error_code missing;
  return path.filename().string().starts_with('.') || path.filename() == "__pycache__" ||
         fs::exists(path / run_files::kSweep, missing) ||
         (fs::exists(path / run_files::kJob, missing) &&
          fs::exists(path / run_files::kProgress, missing));
}

// The files below some paths, by their names in the archive.
class Listing {
 public:
  explicit Listing(fs::path base) : base_(std::move(base)) {}

  const std::set<std::string>& names() const { return names_; }

  absl::Status Add(const fs::path& name) {
    const auto fault = [&](std::string_view what) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(name.string()), " ", what));
    };
    std::error_code error;
    const fs::path real = fs::canonical(base_ / name, error);
    if (error) return FileError(error.value(), "read", base_ / name);
    if (name.begin()->string() == ".." || !IsWithin(real, base_)) {
      return fault(absl::StrCat("leaves the folder ", base_.string(), "; copy it there"));
    }
    if (!utf8_range::IsStructurallyValid(name.string())) return fault("is not named in UTF-8");
    if (fs::is_directory(real, error)) {
      if (!open_.insert(real).second) return fault("is a link to a folder that it is in");
      ELIGO_RETURN_IF_ERROR(AddFolder(name));
      open_.erase(real);
    } else if (!fs::is_regular_file(real, error)) {
      return fault("is neither a file nor a folder");
    } else if (names_.insert(name.string()).second) {
      bytes_ += fs::file_size(real, error);
    }
    if (bytes_ <= kMaxCodeBytes && names_.size() + folders_ <= kMaxCodeFiles) {
      return absl::OkStatus();
    }
    return fault(absl::StrCat("takes it past the limit of 256 MiB or ", FormatCount(kMaxCodeFiles),
                              " files and folders"));
  }

 private:
  absl::Status AddFolder(const fs::path& name) {
    ++folders_;
    std::error_code error;
    for (const fs::path& path : fs::directory_iterator(base_ / name, error)) {
      if (!IsLeftOut(path)) ELIGO_RETURN_IF_ERROR(Add((name / path.filename()).lexically_normal()));
    }
    return error ? FileError(error.value(), "read", base_ / name) : absl::OkStatus();
  }

  const fs::path base_;
  std::set<std::string> names_;
  std::set<fs::path> open_;
  size_t bytes_ = 0;
  size_t folders_ = 0;
};

// Little-endian, as the machine is.
template <typename... Integers>
std::string Bytes(Integers... values) {
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&values), sizeof values)...);
}

// Stores files uncompressed, since compressors differ from one version to the next.
class ZipWriter {
 public:
  void Add(std::string_view name, std::string_view content, bool executable) {
    constexpr uint16_t kVersion = 20;
    constexpr uint16_t kFromUnix = 3 << 8 | kVersion;
    constexpr uint16_t kUtf8 = 0x800;
    constexpr uint32_t kStartOf1980 = 0x21 << 16;
    const uint16_t flags = std::ranges::all_of(name, absl::ascii_isascii) ? 0 : kUtf8;
    const uint32_t crc = crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    const uint32_t size = content.size();
    const std::string header =
        Bytes(kVersion, flags, /*method=*/uint16_t{0}, kStartOf1980, crc, size, size,
              static_cast<uint16_t>(name.size()), /*extra=*/uint16_t{0});
    const uint32_t mode = executable ? 0100755 : 0100644;
    absl::StrAppend(&directory_, "PK\1\2", Bytes(kFromUnix), header,
                    Bytes(/*comment and disk=*/uint32_t{0}, /*attributes=*/uint16_t{0}, mode << 16,
                          static_cast<uint32_t>(archive_.size())),
                    name);
    absl::StrAppend(&archive_, "PK\3\4", header, name, content);
    ++count_;
  }

  std::string Finish() && {
    absl::StrAppend(
        &archive_, directory_, "PK\5\6",
        Bytes(/*disks=*/uint32_t{0}, count_, count_, static_cast<uint32_t>(directory_.size()),
              static_cast<uint32_t>(archive_.size()), /*comment=*/uint16_t{0}));
    return std::move(archive_);
  }

 private:
  std::string archive_;
  std::string directory_;
  uint16_t count_ = 0;
};

}  // namespace

absl::StatusOr<std::string> PackCode(const fs::path& base,
                                     const std::vector<std::string>& entries) {
  if (entries.size() == 1 && entries.front().ends_with(".zip")) {
    return ReadFile(base / entries.front(), kMaxArchiveBytes);
  }
  std::error_code error;
  const fs::path folder = fs::canonical(base / ".", error);
  if (error) return FileError(error.value(), "read", base);
  Listing listing(folder);
  for (const fs::path entry : entries) {
    const fs::path path = entry.is_absolute()
                              ? fs::weakly_canonical(entry.parent_path(), error) / entry.filename()
                              : folder / entry;
    ELIGO_RETURN_IF_ERROR(listing.Add(path.lexically_normal().lexically_relative(folder)));
  }
  ZipWriter zip;
  for (const std::string& name : listing.names()) {
    ELIGO_ASSIGN_OR_RETURN(const std::string content, ReadFile(folder / name, kMaxCodeBytes));
    const fs::perms permissions = fs::status(folder / name, error).permissions();
    zip.Add(name, content, (permissions & fs::perms::owner_exec) != fs::perms::none);
  }
  return std::move(zip).Finish();
}

}  // namespace eligo
