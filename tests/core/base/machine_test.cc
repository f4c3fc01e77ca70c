#include "core/base/machine.h"

#include <filesystem>
#include <map>
#include <string>

#include "core/base/files.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

class Machine : public TemporaryFolder {
 public:
  Machine(std::string_view groups, const std::map<std::string, std::string>& files) {
    Put(path() / "proc/self/cgroup", groups);
    for (const auto& [name, text] : files) Put(path() / "sys/fs/cgroup" / name, text);
  }

 private:
  static void Put(const fs::path& file, std::string_view text) {
    fs::create_directories(file.parent_path());
    EXPECT_OK(WriteFileAtomically(file, text));
  }
};

TEST(Machine, HasTheThreadsOfItsQuotaRoundedUpInEitherLayout) {
  const auto version1 = [](const char* quota) {
    return QuotaThreads(Machine("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n",
                                {{"cpu,cpuacct/cpu.cfs_quota_us", quota},
                                 {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}})
                            .path());
  };
  const auto version2 = [](const char* limit) {
    return QuotaThreads(Machine("0::/\n", {{"cpu.max", limit}}).path());
  };
  EXPECT_EQ(version1("200000\n"), 2);
  EXPECT_EQ(version1("-1\n"), std::nullopt);
  EXPECT_EQ(version2("200000 100000\n"), 2);
  EXPECT_EQ(version2("250000 100000\n"), 3);
  EXPECT_EQ(version2("max 100000\n"), std::nullopt);
}

TEST(Machine, KeepsToTheTightestLimitOfItsGroupsAncestors) {
  const Machine machine("0::/pods/one\n", {{"pods/cpu.max", "50000 100000\n"},
                                           {"pods/memory.max", "1048576\n"},
                                           {"pods/one/cpu.max", "800000 100000\n"},
                                           {"pods/one/memory.max", "max\n"},
                                           {"pods/two/memory.max", "4096\n"}});
  EXPECT_EQ(UsableThreads(machine.path()), 1);
  EXPECT_EQ(UsableMemory(machine.path()), 1 << 20);
  EXPECT_EQ(
      UsableMemory(Machine("3:memory:/\n", {{"memory/memory.limit_in_bytes", "8192"}}).path()),
      8192);
}

TEST(Machine, HasNoMoreThanItsHardwareWhateverItsLimitsAre) {
  const Machine bare("", {});
  const Machine generous("0::/\n", {{"cpu.max", "1000000 1"}, {"memory.max", "999999999999999"}});
  EXPECT_GE(UsableThreads(bare.path()), 1);
  EXPECT_EQ(UsableThreads(generous.path()), UsableThreads(bare.path()));
  EXPECT_EQ(UsableMemory(generous.path()), UsableMemory(bare.path()));
}

}  // namespace
}  // namespace eligo
