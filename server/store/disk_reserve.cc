#include "server/store/disk_reserve.h"

#include <fcntl.h>

#include <string>

#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

constexpr uint64_t kReserveBytes = 1 << 20;
constexpr uint64_t kStepBytes = 64 << 10;

}  // namespace

absl::Status DiskReserve::Fill() {
  const std::scoped_lock lock(mutex_);
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path_, O_WRONLY | O_CREAT | O_APPEND));
  ELIGO_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  return file.Write(std::string(kReserveBytes - std::min(size, kReserveBytes), '\0'));
}

absl::Status DiskReserve::SpendOn(absl::FunctionRef<absl::Status()> write) {
  const std::scoped_lock lock(mutex_);
  absl::Status status = write();
  std::error_code error;
  uint64_t size = std::filesystem::file_size(path_, error);
  for (uint64_t step = kStepBytes; absl::IsUnavailable(status) && !error && size > 0; step *= 2) {
    size -= std::min(size, step);
    std::filesystem::resize_file(path_, size, error);
    status = write();
  }
  if (!error) Fill().IgnoreError();
  return status;
}

}  // namespace eligo
