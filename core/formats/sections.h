// Stored state as a list of named byte strings, so that each part of eligo adds its own and no
// reader counts positions.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

using SectionIndex = google::protobuf::RepeatedPtrField<v1::Section>;

void AddSection(std::string_view name, size_t size, SectionIndex& index);

// The sections that are yet to be read. It refers to bytes that it does not own.
class Sections {
 public:
  // They follow each other in `bytes`, each padded to a multiple of `alignment`. Fails with
  // DataLoss if they do not fit, or a name is repeated.
  static absl::StatusOr<Sections> Cut(const SectionIndex& index, std::string_view bytes,
                                      size_t alignment = 1);

  // Fails with DataLoss if there is none of that name.
  absl::StatusOr<std::string_view> Take(std::string_view name);

  // Fails with FailedPrecondition if one was not taken: going on without it would lose state.
  absl::Status CheckAllTaken() const;

 private:
  std::map<std::string, std::string_view, std::less<>> left_;
};

constexpr size_t PaddedTo(size_t alignment, size_t size) {
  return (size + alignment - 1) / alignment * alignment;
}

}  // namespace eligo
