#include "core/job/upgrades.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <memory>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "core/job/job_file.h"
#include "core/job/resolve.h"

namespace eligo {
namespace {

// Stored hashes have these at any value. The list never changes.
constexpr std::string_view kAlwaysHashed[] = {"env.action_mask", "model.log_std",
                                              "normalize.actions"};

bool IsAsBefore(const schema::Message& owner, const schema::Field& field) {
  if (!schema::RuleOf(field).has_before()) return false;
  const std::unique_ptr<schema::Message> before(owner.New());
  schema::ApplyBefore(*before, field);
  return google::protobuf::util::MessageDifferencer().CompareWithFields(owner, *before, {&field},
                                                                        {&field});
}

}  // namespace

void KeepStoredMeaning(schema::Message& job) {
  schema::VisitFields(job, [](schema::Message& owner, const schema::Field& field,
                              const std::string& /*path*/) { schema::ApplyBefore(owner, field); });
}

absl::StatusOr<v1::JobSpec> ResolveStoredJob(v1::JobSpec spec) {
  KeepStoredMeaning(spec);
  return ResolveJob(std::move(spec));
}

std::string LastingText(v1::JobSpec spec) {
  schema::VisitFields(
      spec, [](schema::Message& owner, const schema::Field& field, const std::string& path) {
        if (IsAsBefore(owner, field) && std::ranges::count(kAlwaysHashed, path) == 0) {
          owner.GetReflection()->ClearField(&owner, &field);
        }
      });
  // Stored hashes have this text without its quotes.
  return absl::StrReplaceAll(FormatJob(spec), {{"\"None\"", "None"}});
}

}  // namespace eligo
