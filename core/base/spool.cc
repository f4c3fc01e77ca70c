#include "core/base/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/crc/crc32c.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

constexpr size_t kMostInMemory = size_t{4} << 20;
constexpr size_t kPieceBytes = size_t{4} << 20;
constexpr size_t kPageBytes = 4096;
// Smaller buffers stay in memory, since a mapping's first page always does.
constexpr size_t kLeastMapped = 4 * kPageBytes;
// One fault may bring in this much around its page.
constexpr size_t kFaultReach = size_t{2} << 20;

struct Mappings {
  std::mutex mutex;
  std::map<char*, size_t, std::greater<>> sizes;
};

Mappings& AllMappings() {
  static absl::NoDestructor<Mappings> mappings;
  return *mappings;
}

void Unmap(void* block) {
  std::unique_lock lock(AllMappings().mutex);
  const size_t size = AllMappings().sizes.extract(static_cast<char*>(block)).mapped();
  lock.unlock();
  munmap(block, size);
}

}  // namespace

Spool::~Spool() {
  if (file_ >= 0) close(file_);
}

size_t Spool::ResidentBytes(size_t bytes) { return bytes < kLeastMapped ? bytes : kPageBytes; }

Buffer Spool::Zeros(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes >= kLeastMapped && in_memory_ + bytes > kMostInMemory) {
    if (Buffer mapped = Map(bytes); !mapped.empty()) return mapped;
  }
  in_memory_ += bytes;
  return Buffer::Zeros(bytes);
}

Buffer Spool::Map(size_t bytes) {
  if (file_ < 0) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets a variable.
    const char* folder = std::getenv("TMPDIR");
    file_ = open(folder != nullptr ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  }
  const size_t size = (Buffer::kHeaderBytes + bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  // With its blocks allocated, a full disk cannot become a signal in the middle of a write.
  if (fallocate(file_, 0, file_size_, size) != 0) {
    std::ignore = ftruncate(file_, file_size_);
    return {};
  }
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, file_size_);
  if (block == MAP_FAILED) return {};
  file_size_ += size;
  const std::scoped_lock lock(AllMappings().mutex);
  AllMappings().sizes[static_cast<char*>(block)] = size;
  return Buffer::Adopt(block, bytes, Unmap);
}

Buffer Spool::CopyOf(std::string_view bytes) {
  Buffer copy = Zeros(bytes.size());
  char* next = copy.Mutable<char>().data();
  ForEachPiece(bytes, [&](std::string_view piece) {
    next = std::ranges::copy(piece, next).out;
    PageOut({next - piece.size(), next});
    return absl::OkStatus();
  }).IgnoreError();
  return copy;
}

absl::StatusOr<Buffer> Spool::Read(const std::filesystem::path& path) {
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  ELIGO_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  Buffer buffer = Zeros(size);
  const std::span<char> room = buffer.Mutable<char>();
  ELIGO_RETURN_IF_ERROR(ForEachPiece(buffer.bytes(), [&](std::string_view piece) {
    return file.Read(room.subspan(piece.data() - room.data(), piece.size())).status();
  }));
  return buffer;
}

void PageOut(std::string_view bytes) {
  std::unique_lock lock(AllMappings().mutex);
  const auto found = AllMappings().sizes.lower_bound(const_cast<char*>(bytes.data()));
  if (bytes.empty() || found == AllMappings().sizes.end()) return;
  const auto [block, size] = *found;
  lock.unlock();
  const size_t offset =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(block);
  if (offset >= size) return;
  // The first page stays: each look at the buffer's header would bring its neighbours back too.
  const size_t begin =
      std::max<size_t>(1, (offset - std::min(offset, kFaultReach)) / kPageBytes) * kPageBytes;
  madvise(block + begin, std::min(size, offset + bytes.size() + kFaultReach) - begin,
          MADV_DONTNEED);
}

absl::Status ForEachPiece(std::string_view bytes,
                          absl::FunctionRef<absl::Status(std::string_view)> visit) {
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const std::string_view piece = bytes.substr(done, kPieceBytes);
    ELIGO_RETURN_IF_ERROR(visit(piece));
    PageOut(piece);
  }
  return absl::OkStatus();
}

uint32_t Crc32c(std::string_view bytes) {
  absl::crc32c_t checksum{0};
  ForEachPiece(bytes, [&](std::string_view piece) {
    checksum = absl::ExtendCrc32c(checksum, piece);
    return absl::OkStatus();
  }).IgnoreError();
  return static_cast<uint32_t>(checksum);
}

}  // namespace eligo
