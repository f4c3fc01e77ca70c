// What keeps a job's meaning when the schema grows. A feature is a field or an enum value that the
// first release lacks, so adding one to the schema is all that it takes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/job/schema.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// The full names of all features of that schema, sorted.
std::vector<std::string> KnownFeatures(const schema::Descriptor& type);
// Those of a job.
const std::vector<std::string>& KnownFeatures();

struct FeatureUse {
  std::string feature;
  std::string path;  // Where the job first uses it, as a user sees the job.
};

// What a worker must know to run a resolved job as it is meant.
std::vector<FeatureUse> FeaturesUsedBy(const schema::Message& job);

// Gives each field that was added after the job was stored the value that keeps its meaning.
void KeepStoredMeaning(schema::Message& job);

// The opposite, so that a job that uses nothing new is stored as older releases read it.
void DropStoredMeaning(schema::Message& job);

// Gives each feature that an unresolved job leaves out its value in the job that it resumes.
void InheritFeatures(const schema::Message& resumed, schema::Message& job);

// KeepStoredMeaning and ResolveJob, for a job out of the database, a checkpoint or a policy.
absl::StatusOr<v1::JobSpec> ResolveStoredJob(v1::JobSpec spec);

}  // namespace eligo
