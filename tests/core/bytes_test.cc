// What core reads from outside: safetensors and policy files, chunks, and control groups.
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/chunks.h"
#include "core/files.h"
#include "core/machine.h"
#include "core/policy.h"
#include "core/safetensors.h"
#include "tests/core/job/jobs.h"
#include "tests/core/lists.h"
#include "tests/support/temporary_folder.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;

std::string SafetensorsFile(const std::string& header, const std::string& data = "") {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + data;
}

std::string OneTensor(std::string_view type, std::string_view shape, std::string_view offsets,
                      const std::string& data) {
  return SafetensorsFile(absl::StrCat(R"({"x": {"dtype": ")", type, R"(", "shape": )", shape,
                                      R"(, "data_offsets": )", offsets, "}}"),
                         data);
}

TEST(Safetensors, ReadsEveryFloatingPointType) {
  const std::map<std::string, std::string> minus_one_and_a_half = {
      {"F16", "\x00\xbe"s},
      {"BF16", "\xc0\xbf"s},
      {"F32", "\0\0\xc0\xbf"s},
      {"F64", "\0\0\0\0\0\0\xf8\xbf"s}};
  for (const auto& [type, bytes] : minus_one_and_a_half) {
    const std::string file = OneTensor(type, "[1]", absl::StrCat("[0,", bytes.size(), "]"), bytes);
    float value = 0;
    ASSERT_OK(ParseSafetensors(file).value().tensors.at("x").CopyTo<float>({&value, 1}));
    EXPECT_EQ(value, -1.5) << type;
  }
  const std::string integers = OneTensor("I8", "[1]", "[0,1]", "a");
  float value = 0;
  EXPECT_THAT(ParseSafetensors(integers).value().tensors.at("x").CopyTo<float>({&value, 1}),
              FailsWith("its type is I8"));
}

TEST(Safetensors, SaysWhatIsWrongWithAFile) {
  const std::map<std::string, std::string> faults = {
      {"", "too short"},
      {"env: {builtin: CartPole-v1}", "does not begin with a header"},
      {SafetensorsFile("{"), "not a whole safetensors file"},
      {SafetensorsFile("[]"), "not a whole safetensors file"},
      {SafetensorsFile(R"({"x": {}})"), "dtype"},
      {OneTensor("F32", "[1]", "[0,4]", "abc"), "ends after the file does"},
      {OneTensor("F32", "[1]", "[4,0]", "abcd"), "ends after the file does"},
      {OneTensor("F32", "[2]", "[0,4]", "abcd"), "has 4 bytes for the shape [2]"},
      {OneTensor("F32", "[-1,-1]", "[0,4]", "abcd"), "bad shape or offset"},
      {OneTensor("F32", "[4294967296,4294967296]", "[0,0]", ""), "has 0 bytes"}};
  for (const auto& [file, fault] : faults) EXPECT_THAT(ParseSafetensors(file), FailsWith(fault));
}

class PolicyFile : public testing::Test {
 protected:
  PolicyFile() {
    policy.task.add_observation_shape(2);
    policy.task.mutable_continuous()->add_low(-std::numeric_limits<float>::infinity());
    policy.task.mutable_continuous()->add_high(2);
  }

  std::string Written() {
    EXPECT_OK(WritePolicy(folder_.path() / "policy", policy));
    return ReadFile(folder_.path() / "policy").value();
  }

  std::string WrittenWith(const std::string& key, const std::string& value) {
    const std::string bytes = Written();
    Safetensors file = ParseSafetensors(bytes).value();
    file.metadata[key] = value;
    EXPECT_OK(WriteSafetensors(folder_.path() / "edited", file));
    return ReadFile(folder_.path() / "edited").value();
  }

  Policy policy{.spec = JobWith("seed: 18446744073709551615"),
                .weights = {ListOf<float>({{"b", {1}}, {"w", {1, 2}}}, {1, 2, 3}),
                            {Moments::Of(std::vector<double>{1, 2, 3, 8}, 2),
                             Moments::Of(std::vector<double>{1, 7}, 1)}},
                .steps = 123,
                .mean_return = 1.0 / 3};

 private:
  TemporaryFolder folder_;
};

TEST_F(PolicyFile, KeepsEveryBitOfWeightsNormalizerBoundsAndJob) {
  ASSERT_OK_AND_ASSIGN(const Policy read, ParsePolicy(Written()));
  EXPECT_EQ(FormatJob(read.spec), FormatJob(policy.spec));
  EXPECT_EQ(read.task.SerializeAsString(), policy.task.SerializeAsString());
  EXPECT_EQ(read.weights.parameters.manifest(), policy.weights.parameters.manifest());
  EXPECT_THAT(ValuesOf<float>(read.weights.parameters), ElementsAre(1, 2, 3));
  EXPECT_THAT(read.weights.normalizer.observations.buffer().As<double>(),
              ElementsAre(2, 2, 5, 1, 9));
  EXPECT_THAT(read.weights.normalizer.returns.buffer().As<double>(), ElementsAre(2, 4, 9));
  EXPECT_EQ(read.steps, 123);
  EXPECT_EQ(read.mean_return, 1.0 / 3);
}

TEST_F(PolicyFile, AlignsEveryTensorForReadersThatMapIt) {
  const std::string bytes = Written();
  ASSERT_OK_AND_ASSIGN(const Safetensors file, ParseSafetensors(bytes));
  ASSERT_EQ(file.tensors.size(), 8);
  for (const auto& [name, tensor] : file.tensors) {
    EXPECT_EQ((tensor.bytes.data() - bytes.data()) % (tensor.type == "F64" ? 8 : 4), 0) << name;
  }
}

TEST_F(PolicyFile, IsRefusedIfForeignNewerOrNotFinite) {
  EXPECT_THAT(ParsePolicy(OneTensor("F32", "[1]", "[0,4]", "abcd")), FailsWith("model.init_from"));
  EXPECT_THAT(ParsePolicy(WrittenWith("eligo.format", "2")), FailsWith("upgrade eligo"));
  EXPECT_THAT(ParsePolicy(WrittenWith("eligo.job", "{")), FailsWith("metadata is damaged"));
  policy.weights.parameters.MutableValues<float>()[2] = std::nanf("");
  EXPECT_THAT(ParsePolicy(Written()), FailsWith("w[1] is nan"));
}

TEST_F(PolicyFile, IsRefusedWhereverItIsCut) {
  const std::string bytes = Written();
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(ParsePolicy(bytes.substr(0, size)), FailsWith("not a whole safetensors file"));
  }
}

TEST_F(PolicyFile, StartsAJobOfAnotherPrecisionAndOrderButNotOfOtherShapes) {
  const std::string bytes = Written();
  const auto start = [&](std::vector<TensorInfo> tensors, int64_t observation_width = 2) {
    return ParseInitialWeights(bytes, *Manifest::Create(DataType::kFloat64, std::move(tensors)),
                               {Moments(observation_width), Moments()});
  };
  ASSERT_OK_AND_ASSIGN(const Weights weights, start({{"w", {1, 2}}, {"b", {1}}}));
  EXPECT_THAT(ValuesOf<double>(weights.parameters), ElementsAre(2, 3, 1));
  EXPECT_THAT(weights.normalizer.observations.mean(), ElementsAre(2, 5));
  EXPECT_EQ(weights.normalizer.returns.width(), 0);

  EXPECT_THAT(start({{"w", {2, 1}}}), FailsWith(R"("w" is [1, 2], and the model needs [2, 1])"));
  EXPECT_THAT(start({{"v", {3}}}), FailsWith(R"(no tensor "v" [3])"));
  EXPECT_THAT(start({{"b", {1}}}, 0), FailsWith("set normalize.observations: true"));
  EXPECT_THAT(start({{"b", {1}}}, 3), FailsWith("observations of 2 values"));
}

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

std::vector<v1::TensorChunk> Cut(const std::vector<Buffer>& attachments) {
  std::vector<v1::TensorChunk> chunks;
  for (ChunkCutter cutter(attachments); cutter.Next(chunks.emplace_back());) {
  }
  return chunks;
}

TEST(Chunks, CarryAttachmentsOfAnySizesAndGiveTheirBudgetBack) {
  constexpr size_t kFull = kChunkBytes;
  ByteBudget budget(5 * kFull);
  ChunkJoiner joiner(budget);
  RandomStream random = TestStream(1);
  for (const std::vector<size_t>& sizes : std::vector<std::vector<size_t>>{
           {}, {0}, {0, 3, 0}, {kFull}, {kFull, 0, 1}, {kFull - 1, 2, kFull}, {5 * kFull}}) {
    std::vector<Buffer> attachments;
    size_t total = 0;
    for (const size_t size : sizes) {
      const auto bytes = attachments.emplace_back(Buffer::Zeros(size)).Mutable<uint8_t>();
      for (size_t i = 0; i < size; i += 509) bytes[size - 1 - i] = random.Bits32();
      total += size;
    }
    const std::vector<v1::TensorChunk> chunks = Cut(attachments);
    EXPECT_EQ(chunks.size(), std::max<size_t>(1, (total + kFull - 1) / kFull));
    for (const v1::TensorChunk& chunk : chunks) {
      EXPECT_LE(chunk.data().size(), kFull);
      ASSERT_OK_AND_ASSIGN(const auto joined, joiner.Add(&chunk == &chunks.front(), chunk));
      EXPECT_TRUE(&chunk == &chunks.back() ? joined == attachments : !joined) << total;
    }
  }
}

TEST(Chunks, AreRefusedOutOfPlaceOrPastTheBudget) {
  const std::vector<v1::TensorChunk> chunks = Cut({Buffer::Zeros(kChunkBytes + 1)});
  ByteBudget budget(2 * kChunkBytes);
  EXPECT_THAT(ChunkJoiner(budget).Add(false, chunks[1]), FailsWith("belongs to no message"));
  for (const bool first : {true, false}) {
    ChunkJoiner joiner(budget);
    ASSERT_OK(joiner.Add(true, chunks[0]));
    EXPECT_THAT(ChunkJoiner(budget).Add(true, chunks[0]), FailsWith("the limit of 2 MiB"));
    EXPECT_THAT(joiner.Add(first, chunks[0]), FailsWith(first ? "began before" : "holds more"));
  }
  v1::TensorChunk overflowing;
  overflowing.add_sizes(~uint64_t{0});
  overflowing.add_sizes(2);
  EXPECT_THAT(ChunkJoiner(budget).Add(true, overflowing), FailsWith("the limit"));
  EXPECT_TRUE(budget.TryTake(budget.limit()));
}

// The root of a file system with these control groups, and these files under /sys/fs/cgroup.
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
