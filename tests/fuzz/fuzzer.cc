// libFuzzer's entry points.
//
//   fuzzer --TARGET CORPUS [FLAG...]     adds the target's seeds to that folder, and fuzzes
//   fuzzer --TARGET FILE                 runs one input again
#include <cstdint>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "tests/fuzz/targets.h"

namespace {
const eligo::fuzz::Target* target = nullptr;
}  // namespace

// That check needs all code that touches a container to be instrumented, and Protobuf is not.
// NOLINTNEXTLINE(bugprone-reserved-identifier): AddressSanitizer's name.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "detect_container_overflow=0";
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature.
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  ABSL_CHECK_GE(*count, 3) << "usage: fuzzer --TARGET CORPUS";
  for (const eligo::fuzz::Target& each : eligo::fuzz::Targets()) {
    if (absl::StrCat("--", each.name) == (*words)[1]) target = &each;
  }
  ABSL_CHECK(target != nullptr) << "no target is called " << (*words)[1];
  const std::filesystem::path corpus = (*words)[2];
  if (!is_directory(corpus)) return 0;
  for (int index = 0; const std::string& seed : target->seeds()) {
    ABSL_CHECK_OK(eligo::WriteFileAtomically(corpus / absl::StrCat("seed-", index++), seed));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->read({reinterpret_cast<const char*>(data), size});
  return 0;
}
