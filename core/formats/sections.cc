#include "core/formats/sections.h"

#include "absl/strings/str_cat.h"
#include "core/job/wording.h"

namespace eligo {

void AddSection(std::string_view name, size_t size, SectionIndex& index) {
  v1::Section& section = *index.Add();
  section.set_name(name);
  section.set_size(size);
}

absl::StatusOr<Sections> Sections::Cut(const SectionIndex& index, std::string_view bytes,
                                       size_t alignment) {
  Sections sections;
  for (const v1::Section& section : index) {
    if (section.size() > bytes.size() || PaddedTo(alignment, section.size()) > bytes.size()) {
      return absl::DataLossError("it ends before its sections do");
    }
    if (!sections.left_.emplace(section.name(), bytes.substr(0, section.size())).second) {
      return absl::DataLossError(absl::StrCat("it has two sections ", Quoted(section.name())));
    }
    bytes.remove_prefix(PaddedTo(alignment, section.size()));
  }
  return sections;
}

absl::StatusOr<std::string_view> Sections::Take(std::string_view name) {
  const auto found = left_.find(name);
  if (found != left_.end()) return left_.extract(found).mapped();
  return absl::DataLossError(absl::StrCat("it lacks the section ", Quoted(name)));
}

absl::Status Sections::CheckAllTaken() const {
  if (left_.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it has a section ", Quoted(left_.begin()->first),
                   " that this eligo does not know; upgrade eligo"));
}

}  // namespace eligo
