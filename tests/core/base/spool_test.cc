#include "core/base/spool.h"

#include <fstream>
#include <string>

#include "absl/crc/crc32c.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

int64_t ResidentBytes() {
  int64_t all = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return resident * 4096;
}

TEST(Spool, KeepsLargeBuffersWholeAndOutOfMemory) {
  std::string text(30'000'001, 0);
  for (size_t i = 0; i < text.size(); i += 1001) text[i] = static_cast<char>(i);
  const int64_t before = ResidentBytes();
  const Buffer copy = Spool().CopyOf(text);
  EXPECT_EQ(Crc32c(copy.bytes()), static_cast<uint32_t>(absl::ComputeCrc32c(text)));
  EXPECT_LT(ResidentBytes() - before, 10'000'000);
  EXPECT_TRUE(copy.bytes() == text);
}

TEST(Spool, PagingOutLeavesOtherMemoryAlone) {
  const Buffer mapped = Spool().Zeros(5'000'000);
  const std::string text(5'000'000, 'x');
  PageOut(text);
  EXPECT_EQ(text.find_first_not_of('x'), std::string::npos);
}

}  // namespace
}  // namespace eligo
