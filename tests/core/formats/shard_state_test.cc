#include "core/formats/shard_state.h"

#include <array>
#include <string>

#include "core/base/files.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

std::span<const std::byte> Bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(ShardState, GivesEachSectionByNameAndAligned) {
  const ShardIdentity identity = {.seed = 1, .first_env = 2, .envs = 3, .value_bytes = 4};
  const std::array sections = {SectionWriter::Copying("odd", Bytes("abc")),
                               SectionWriter::Copying("empty", {}),
                               SectionWriter::Copying("last", Bytes("12345678"))};
  ASSERT_OK_AND_ASSIGN(const Buffer buffer, EncodeShardState(identity, 5, sections));
  ASSERT_OK_AND_ASSIGN(ShardState state, DecodeShardState(buffer));
  EXPECT_EQ(state.identity, identity);
  EXPECT_EQ(state.clock, 5);
  ASSERT_OK_AND_ASSIGN(const std::string_view last, state.sections.Take("last"));
  EXPECT_EQ(last, "12345678");
  EXPECT_EQ((last.data() - buffer.bytes().data()) % 8, 0);
  EXPECT_EQ(*state.sections.Take("empty"), "");
  EXPECT_THAT(state.sections.Take("other"), FailsWith("it lacks the section \"other\""));
  EXPECT_THAT(state.sections.CheckAllTaken(),
              FailsWith("a section \"odd\" that this eligo does not know"));
  EXPECT_EQ(*state.sections.Take("odd"), "abc");
  EXPECT_OK(state.sections.CheckAllTaken());
}

TEST(ShardState, IsRefusedWithTwoSectionsOfOneName) {
  const std::array sections = {SectionWriter::Copying("a", {}), SectionWriter::Copying("a", {})};
  EXPECT_THAT(DecodeShardState(*EncodeShardState({}, 0, sections)),
              FailsWith("two sections \"a\""));
}

TEST(ShardState, IsReadFromFormat1) {
  ASSERT_OK_AND_ASSIGN(
      const std::string file,
      ReadFile("tests/system/stored/1/state/jobs/86e1607bd8e7/checkpoints/000000000007.ckpt"));
  v1::CheckpointHeader header;
  ASSERT_TRUE(header.ParseFromString(file.substr(16, Buffer::CopyOf(file).As<uint32_t>()[3])));
  const size_t size = *header.buffer_sizes().rbegin();  // Of the last shard, before the checksum.
  const Buffer stored = Buffer::CopyOf(file.substr(file.size() - 4 - size, size));

  ASSERT_OK_AND_ASSIGN(ShardState state, DecodeShardState(stored));
  EXPECT_EQ(state.identity, (ShardIdentity{.first_env = 4, .envs = 4, .value_bytes = 4}));
  EXPECT_EQ(state.clock, 7 * 16);
  EXPECT_EQ(state.sections.Take(kEpisodesSection).value().size(), 4 * 32);
  EXPECT_EQ(state.sections.Take(kTracesSection).value().size() % (4 * sizeof(float)), 0);
  EXPECT_OK(state.sections.Take(kEnvironmentSection));
  EXPECT_OK(state.sections.CheckAllTaken());
}

}  // namespace
}  // namespace eligo
