#include "server/store/job_log.h"

#include "absl/strings/str_cat.h"
#include "core/protocol/protocol.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace eligo {
namespace {

TEST(JobLog, KeepsPlainText) {
  const TemporaryFolder folder;
  const JobLog log(folder.path() / "logs");
  EXPECT_EQ(log.Read(0).value().text, "");
  ASSERT_OK(log.Append("\x1b[1;33mwarn\x1b[0m\r\na\tb\rc\x1b]0;title\a \xff é\x1b["));
  EXPECT_EQ(log.Read(0).value().text, "warn\na    b\nc?]0;title? ? é");
}

TEST(JobLog, KeepsTheLastMebibyteAndGoesOnFromAnOffset) {
  const TemporaryFolder folder;
  const JobLog log(folder.path());
  std::string all;
  for (int piece = 0; piece < 40; ++piece) {
    std::string text;
    for (int line = 0; line < 10'000; ++line) absl::StrAppend(&text, piece, " é ", line, "\n");
    const int64_t offset = std::ssize(all);
    ASSERT_OK(log.Append(text));
    all += text;
    ASSERT_OK_AND_ASSIGN(const JobLog::Piece news, log.Read(offset));
    EXPECT_TRUE(news.text == text && news.end == std::ssize(all));
    const std::string kept = log.Read(0).value().text;
    EXPECT_TRUE(all.ends_with(kept));
    EXPECT_NEAR(kept.size(), std::min(all.size(), kKeptLogBytes) - 0.5, 0.5);
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

}  // namespace
}  // namespace eligo
