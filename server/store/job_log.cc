#include "server/store/job_log.h"

#include <fcntl.h>

#include <algorithm>
#include <format>
#include <ranges>

#include "absl/strings/numbers.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/protocol/logs.h"
#include "core/protocol/protocol.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSegmentBytes = kKeptLogBytes;

int64_t SizeOfSegment(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

}  // namespace

std::map<int64_t, fs::path> JobLog::Segments() const {
  std::map<int64_t, fs::path> segments;
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(folder_, missing)) {
    if (int64_t begin = 0; absl::SimpleAtoi(path.stem().string(), &begin)) segments[begin] = path;
  }
  return segments;
}

absl::Status JobLog::Append(std::string_view printed) const {
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder_));
  std::map<int64_t, fs::path> segments = Segments();
  int64_t begin = segments.empty() ? 0 : segments.rbegin()->first;
  if (const int64_t size = SizeOfSegment(segments[begin]); size >= kSegmentBytes) {
    std::error_code ignored;
    for (const auto& [old, path] : segments | std::views::reverse | std::views::drop(1)) {
      fs::remove(path, ignored);
    }
    begin += size;
  }
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(folder_ / std::format("{:016}.log", begin),
                                               O_WRONLY | O_CREAT | O_APPEND));
  return file.Write(AsPlainText(printed));
}

absl::StatusOr<JobLog::Piece> JobLog::Read(int64_t offset) const {
  Piece piece = {.end = offset};
  for (const auto& [begin, path] : Segments()) {
    if (begin + SizeOfSegment(path) <= offset) continue;
    ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    piece.text += text.substr(std::clamp<int64_t>(offset - begin, 0, std::ssize(text)));
    piece.end = begin + std::ssize(text);
  }
  std::string_view kept = piece.text;
  if (kept.size() > kKeptLogBytes) kept.remove_prefix(kept.size() - kKeptLogBytes);
  while (!kept.empty() && (kept.front() & 0xC0) == 0x80) kept.remove_prefix(1);  // Of a character.
  piece.text = Printable(kept, SIZE_MAX);
  return piece;
}

}  // namespace eligo
