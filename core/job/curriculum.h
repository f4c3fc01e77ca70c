// A job's stages (docs/starting.md).
#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// Replaces the options of those names.
inline void LayOver(const google::protobuf::Map<std::string, v1::Value>& options,
                    v1::EnvSpec& env) {
  for (const auto& [key, value] : options) (*env.mutable_options())[key] = value;
}

inline v1::EnvSpec EnvAtStage(const v1::JobSpec& spec, int stage) {
  v1::EnvSpec env = spec.env();
  LayOver(spec.curriculum(stage).options(), env);
  return env;
}

// The job with its real task, and without stages. It is what is tried, evaluated and scored.
inline v1::JobSpec AtLastStage(v1::JobSpec spec) {
  if (!spec.curriculum().empty())
    *spec.mutable_env() = EnvAtStage(spec, spec.curriculum_size() - 1);
  spec.clear_curriculum();
  return spec;
}

}  // namespace eligo
