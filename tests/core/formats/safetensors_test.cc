#include "core/formats/safetensors.h"

#include <map>
#include <string>

#include "tests/core/formats/safetensors_file.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

using namespace std::string_literals;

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

}  // namespace
}  // namespace eligo
