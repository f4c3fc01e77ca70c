// Files as editors and scripts save them, and files that would exhaust a careless reader.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "core/base/random.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Clean() {
  return R"(# A comment.
env:
  builtin: CartPole-v1
model:
  layers:
    actor: [{linear: {size: 8, bias: false}}, relu]
    critic: [{linear: {size: 4, bias: false}}, relu]
stop:
  steps: 1000
)";
}

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

std::string WithOptions(std::string_view options) {
  return absl::StrCat("stop: {steps: 1}\nenv:\n  builtin: x\n  options:\n", options);
}

TEST(Yaml, ReadsAFileHoweverItWasSaved) {
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char c : Clean()) {
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  const std::string expected = Read(Clean());
  ASSERT_THAT(expected, StartsWith("name: cartpole"));
  for (const std::string& text : {
           "\xEF\xBB\xBF" + Clean(),
           absl::StrReplaceAll(Clean(), {{"\n", "\r\n"}}),
           absl::StrReplaceAll(Clean(), {{"\n", "\r"}}),
           absl::StrReplaceAll(Clean(), {{"\n", " \t\n"}}),
           absl::StrReplaceAll(Clean(), {{": ", ":\t"}}),
           absl::StrReplaceAll(Clean(), {{"comment", "caf\xE9"}}),
           Clean().substr(0, Clean().size() - 1),
           "---\n" + Clean(),
           "%YAML 1.2\n---\n" + Clean() + "...\n",
           "---\n" + Clean() + "---\n",
           little_endian,
           big_endian,
       }) {
    EXPECT_EQ(Read(text), expected) << text;
  }
}

TEST(Yaml, KeepsUtf16LettersThatHoldTheByteOfACarriageReturn) {
  const std::u16string wide = u"\uFEFFname: \u010D\r\nenv: {builtin: x}\r\nstop: {steps: 1}\r\n";
  std::string bytes;
  for (const char16_t c : wide) bytes += {static_cast<char>(c), static_cast<char>(c >> 8)};
  EXPECT_THAT(Read(bytes), StartsWith("name: \"\u010D\""));
}

TEST(Yaml, ReadsJson) {
  const std::string expected = Read(kSmallestJob);
  EXPECT_EQ(Read(R"({"env":{"builtin":"CartPole-v1"},"stop":{"steps":1e3}})"), expected);
  EXPECT_EQ(Read("{\n\t\"env\": {\n\t\t\"builtin\": \"CartPole-v1\"\n\t},\n"
                 "\t\"stop\": {\"steps\": 1000}\n}\n"),
            expected);
}

TEST(Yaml, ReadsJsonsSurrogatePairs) {
  const auto named = [](std::string_view name) {
    return Read(
        absl::StrCat(R"({"env": {"builtin": "x"}, "stop": {"steps": 1}, "name": ")", name, "\"}"));
  };
  EXPECT_THAT(named(R"(\ud83d\ude00 \uD83D\uDE00 \ud55c)"), HasSubstr("😀 😀 한"));
  EXPECT_THAT(named(R"(\\ud83d\\ude00)"), HasSubstr("ud83d"));
  EXPECT_THAT(named(R"(\ud83d)"), HasSubstr("invalid unicode"));
}

TEST(Yaml, ExpandsAnchorsAndMergeKeys) {
  EXPECT_EQ(Read(R"(
env: {builtin: CartPole-v1}
model:
  layers:
    actor: [{linear: &wide {size: 8, bias: false}}, &bend relu]
    critic: [{linear: {size: 4, <<: *wide}}, *bend]
stop: {<<: [{steps: 1000}, {steps: 5}]}
)"),
            Read(Clean()));
}

TEST(Yaml, NamesTheCauseOfABrokenFile) {
  EXPECT_THAT(Read(""), StartsWith("job.yaml: the file is empty"));
  EXPECT_THAT(Read("# nothing\n---\n"), StartsWith("job.yaml: the file is empty"));
  EXPECT_THAT(Read("[1]"), StartsWith("job.yaml:1: the job must be a mapping"));
  EXPECT_THAT(Read(Clean() + "---\n" + Clean()), StartsWith("job.yaml:12: a second YAML document"));
  EXPECT_THAT(Read("env:\n\tbuiltin: x\n"),
              StartsWith("job.yaml:2: this line is indented with a tab"));
  EXPECT_THAT(Read("env:\n  builtin: x\n   history: 2\n"),
              StartsWith("job.yaml:3: this is not valid"));
  EXPECT_THAT(Read(Clean() + "name: \"open\n"), HasSubstr("a quote is never closed"));
  EXPECT_THAT(Read(Clean() + "name: caf\xE9\n"),
              StartsWith(R"(job.yaml:10: "caf\xe9" is not valid UTF-8)"));
  EXPECT_THAT(Read(Clean() + "seed: !env SEED"),
              StartsWith(R"(job.yaml:10: the tag "!env" is not)"));
  EXPECT_THAT(Read(Clean() + "seed: *none"), StartsWith("job.yaml:10: this is not valid YAML"));
  EXPECT_THAT(Read(Clean() + "seed: {{ seed }}"), StartsWith("job.yaml:10: a key must be a name"));
  EXPECT_THAT(Read(Clean() + "<<: 1"), HasSubstr("merges a mapping"));
  EXPECT_THAT(Read("name:\u00A0x\n" + Clean()),
              StartsWith("job.yaml:1: this line has a no-break space"));
  EXPECT_THAT(Read("```yaml\n" + Clean() + "```\n"),
              StartsWith("job.yaml:1: this line is a Markdown fence"));
  EXPECT_THAT(Read(","), HasSubstr("a stray comma"));
  EXPECT_THAT(Read("{\"seed\": 1},\n"), HasSubstr("a stray comma"));
}

TEST(Yaml, RefusesAFileOverOneMebibyte) {
  const std::string padded = Clean() + std::string(kMaxJobBytes - Clean().size(), '#');
  EXPECT_EQ(Read(padded), Read(Clean()));
  EXPECT_EQ(Read(padded + "#"), "job.yaml: the job is over the limit of 1 MiB");
}

TEST(Yaml, RefusesAliasesThatExpandPastTheLimits) {
  std::string wide = "    k0: &k0 [x]\n";
  std::string merged = "    k0: &k0 {x: 1}\n";
  std::string deep = wide;
  for (int i = 1; i < 70; ++i) {
    const std::string key = absl::StrCat("    k", i, ": &k", i);
    const std::string alias = absl::StrCat("*k", i - 1, " , ");
    absl::StrAppend(&wide, key, " [", Repeat(alias, 9), "]\n");
    absl::StrAppend(&merged, key, " {<<: [", Repeat(alias, 9), "]}\n");
    absl::StrAppend(&deep, key, " [", alias, "]\n");
  }
  EXPECT_THAT(Read(WithOptions(wide)), HasSubstr("expanded, the job is over the limit of 1 MiB"));
  EXPECT_THAT(Read(WithOptions(merged)), HasSubstr("over the limit of 1 MiB"));
  EXPECT_THAT(Read(WithOptions(deep)), HasSubstr("deeper than the limit of 64 levels"));
}

TEST(Yaml, RefusesAnAliasInsideItsAnchor) {
  EXPECT_THAT(Read(WithOptions("    a: &a [*a]")), StartsWith("job.yaml:5: this alias is inside"));
  EXPECT_THAT(Read("&a {<<: *a}"), HasSubstr("this alias is inside"));
}

TEST(Yaml, RefusesDeepNesting) {
  for (const std::string& text : {Repeat("[", 20000), Repeat("{a: ", 20000), Repeat("- ", 20000),
                                  Repeat("[", 65) + Repeat("]", 65)}) {
    EXPECT_EQ(Read(text), "job.yaml:1: nested deeper than the limit of 64 levels");
  }
  EXPECT_THAT(ParseWith("", {"env.options" + Repeat(".a", 50000) + "=1"}), FailsWith("64 levels"));
}

TEST(Yaml, GivesAJobOrAOneLineErrorForADamagedFile) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kBytes = "[]{},:-?&*!|>'\"#%\\ \t\n\r01ae<\0\x04\xFF"sv;
  int accepted = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    RandomStream random(seed, Purpose::kDynamics, 0, 0);
    std::string text = Clean();
    for (int edits = 1 + seed % 4; edits > 0; --edits) {
      text.replace(random.Bits32() % text.size(), random.Bits32() % 3, random.Bits32() % 3,
                   kBytes[random.Bits32() % kBytes.size()]);
    }
    const absl::StatusOr<v1::JobSpec> spec = ParseJob(text, "job.yaml");
    if (spec.ok()) {
      ++accepted;
      ASSERT_EQ(Read(FormatJob(*spec)), FormatJob(*spec)) << text;
    } else {
      ASSERT_TRUE(absl::IsInvalidArgument(spec.status())) << text;
      ASSERT_TRUE(spec.status().message().starts_with("job.yaml:")) << text;
      ASSERT_EQ(spec.status().message().find('\n'), std::string_view::npos) << text;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(Yaml, ReadsItsStandardTags) {
  EXPECT_EQ(Read("env: !!map {builtin: x, options: {a: !!float 1, b: !!int '8', c: !!bool yes,\n"
                 "                                  d: !!null ~, e: !!seq [!!str 1]}}\n"
                 "stop: {steps: !!float 1e6}\n"),
            Read("env: {builtin: x, options: {a: 1.0, b: 8, c: true, d: null, e: ['1']}}\n"
                 "stop: {steps: 1000000}\n"));
  EXPECT_THAT(ParseWith("seed: !!int 1.5"), FailsWith("job.yaml:3: a value tagged !!int"));
  EXPECT_THAT(ParseWith("seed: !!python/tuple [1]"), FailsWith("is not supported"));
}

}  // namespace
}  // namespace eligo
