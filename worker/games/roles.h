// Which of a game's agents share a policy, and each one's part of a job (docs/agents.md).
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

using Roles = google::protobuf::RepeatedPtrField<v1::Role>;

// In the order of their first agents, and without outlines. Fails with InvalidArgument if
// `agents.policies` does not fit the game.
absl::StatusOr<Roles> RolesOf(const v1::JobSpec& spec, const v1::Game& game);

// The job as if that role were its only agent.
v1::JobSpec SpecOfRole(v1::JobSpec spec, const v1::Role& role);

// Its tensors without their prefix, and its columns of the normaliser.
absl::StatusOr<Weights> WeightsOfRole(const Weights& all, const Roles& roles, int role);

// The policy of that name, as one of a single agent. If there is only one, the name may be empty.
absl::StatusOr<Policy> PolicyOfRole(const Policy& whole, std::string_view name);

}  // namespace eligo
