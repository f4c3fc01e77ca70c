// The arrays that a space consists of, each of which may be an input or an output of a model.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/manifest.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

struct SpaceArray {
  // Whether it has elements, and its fields agree. A policy file may hold anything.
  bool IsSound() const;
  // How many values it has in a flattened observation. It saturates.
  int64_t Width() const;

  std::string name;
  std::vector<std::string> keys;  // From the whole space down to it.
  bool is_box = false;
  bool critic_only = false;
  std::string dtype;
  Shape shape;
  Shape sizes;  // Of each element of a Discrete or a MultiDiscrete, and the next too.
  Shape starts;
};

// In order, and named as "ROOT.KEY.KEY". A name that an earlier array or a tensor has gets "_"
// added until it is new.
std::vector<SpaceArray> ArraysOf(const v1::Space& space, const std::string& root,
                                 const Manifest& tensors);

// Those of a job's observation.
std::vector<SpaceArray> ObservedArrays(const v1::JobSpec& spec, const v1::Task& task,
                                       const Manifest& tensors);

// Where the actor's lie in a flattened observation, as JSON (docs/export.md).
std::string DescribeLayout(std::span<const SpaceArray> arrays);

}  // namespace eligo
