#include "core/base/files.h"

#include <filesystem>

#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

TEST(AtomicFile, LeavesTheOldFileAndNothingElseUnlessCommitted) {
  const TemporaryFolder folder;
  ASSERT_OK(WriteFileAtomically(folder.path() / "file", "old"));
  {
    ASSERT_OK_AND_ASSIGN(AtomicFile file, AtomicFile::Create(folder.path()));
    ASSERT_OK(file.Write("new"));
  }
  EXPECT_EQ(ReadFile(folder.path() / "file", 3).value(), "old");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder.path())), 1);
  EXPECT_TRUE(absl::IsInvalidArgument(ReadFile(folder.path() / "file", 2).status()));
}

}  // namespace
}  // namespace eligo
