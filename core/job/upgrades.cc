#include "core/job/upgrades.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <memory>
#include <set>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/job/first_release.h"
#include "core/job/resolve.h"

namespace eligo {
namespace {

std::string FullName(const schema::Field& field) { return std::string(field.full_name()); }

std::string FullName(const google::protobuf::EnumValueDescriptor& value) {
  return absl::StrCat(value.type()->full_name(), ".", value.name());
}

bool IsFeature(const std::string& full_name) {
  static const auto& old = *new std::set<std::string>([] {
    std::set<std::string> names;
    for (const auto& [type, members] : kFirstReleaseSchema) {
      for (const std::string_view member : absl::StrSplit(members, ' ')) {
        names.insert(absl::StrCat("eligo.v1.", type, ".", member));
      }
    }
    return names;
  }());
  return !old.contains(full_name);
}

void AddNames(const schema::Descriptor& type, std::set<std::string>& names) {
  for (int i = 0; i < type.field_count(); ++i) {
    const schema::Field& field = *type.field(i);
    if (!names.insert(FullName(field)).second || field.is_map()) continue;
    if (field.message_type() != nullptr) AddNames(*field.message_type(), names);
    for (int k = 0; field.enum_type() != nullptr && k < field.enum_type()->value_count(); ++k) {
      names.insert(FullName(*field.enum_type()->value(k)));
    }
  }
}

bool IsAsBefore(const schema::Message& owner, const schema::Field& field) {
  if (!schema::RuleOf(field).has_before()) return false;
  const std::unique_ptr<schema::Message> before(owner.New());
  schema::ApplyBefore(*before, field);
  return google::protobuf::util::MessageDifferencer().CompareWithFields(owner, *before, {&field},
                                                                        {&field});
}

}  // namespace

std::vector<std::string> KnownFeatures(const schema::Descriptor& type) {
  std::set<std::string> names;
  AddNames(type, names);
  std::vector<std::string> features;
  std::ranges::copy_if(names, std::back_inserter(features), IsFeature);
  return features;
}

const std::vector<std::string>& KnownFeatures() {
  static const absl::NoDestructor kFeatures(KnownFeatures(*v1::JobSpec::descriptor()));
  return *kFeatures;
}

std::vector<FeatureUse> FeaturesUsedBy(const schema::Message& job) {
  std::vector<FeatureUse> uses;
  const auto use = [&](const std::string& name, const std::string& path) {
    if (IsFeature(name) && std::ranges::count(uses, name, &FeatureUse::feature) == 0) {
      uses.push_back({name, path});
    }
  };
  const std::unique_ptr<schema::Message> copy(job.New());
  copy->CopyFrom(job);
  DropStoredMeaning(*copy);
  schema::VisitFields(
      *copy, [&](schema::Message& owner, const schema::Field& field, const std::string& path) {
        const auto& fields = *owner.GetReflection();
        if (!schema::IsSet(owner, field)) return;
        use(FullName(field), path);
        if (field.enum_type() == nullptr) return;
        for (int i = 0; i < (field.is_repeated() ? fields.FieldSize(owner, &field) : 1); ++i) {
          const auto& value = field.is_repeated() ? *fields.GetRepeatedEnum(owner, &field, i)
                                                  : *fields.GetEnum(owner, &field);
          use(FullName(value), absl::StrCat(path, ": ", schema::EnumWord(value)));
        }
      });
  return uses;
}

void KeepStoredMeaning(schema::Message& job) {
  schema::VisitFields(job, [](schema::Message& owner, const schema::Field& field,
                              const std::string& /*path*/) { schema::ApplyBefore(owner, field); });
}

void DropStoredMeaning(schema::Message& job) {
  schema::VisitFields(
      job, [](schema::Message& owner, const schema::Field& field, const std::string& /*path*/) {
        if (IsAsBefore(owner, field)) owner.GetReflection()->ClearField(&owner, &field);
      });
}

void InheritFeatures(const schema::Message& resumed, schema::Message& job) {
  const auto& fields = *job.GetReflection();
  const std::unique_ptr<schema::Message> spare(resumed.New());
  spare->CopyFrom(resumed);
  std::vector<const schema::Field*> stored;
  fields.ListFields(resumed, &stored);
  for (const schema::Field* field : stored) {
    const schema::Oneof* oneof = field->real_containing_oneof();
    const bool open = oneof == nullptr || !fields.HasOneof(job, oneof);
    const bool given = schema::IsSet(job, *field);
    if (!given && open && IsFeature(FullName(*field))) {
      fields.SwapFields(&job, spare.get(), {field});
    } else if ((given || oneof == nullptr) && field->message_type() != nullptr &&
               !field->is_repeated() && field->message_type() != v1::Schedule::descriptor()) {
      schema::Message& inner = *fields.MutableMessage(&job, field);
      InheritFeatures(fields.GetMessage(resumed, field), inner);
      if (!given && inner.ByteSizeLong() == 0) fields.ClearField(&job, field);
    }
  }
}

absl::StatusOr<v1::JobSpec> ResolveStoredJob(v1::JobSpec spec) {
  KeepStoredMeaning(spec);
  return ResolveJob(std::move(spec));
}

}  // namespace eligo
