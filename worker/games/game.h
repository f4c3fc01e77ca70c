#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/envs/widths.h"
#include "worker/games/roles.h"
#include "worker/rollout/setup.h"

namespace eligo {

// All that follows from a job with several agents, as a JobSetup is for one.
struct Game {
  // Where a seat's values begin in the table's rows, which v1::Game lays out.
  struct Seat {
    Widths widths;
    size_t column = 0;
    size_t mask = 0;
    size_t choice = 0;
    size_t amount = 0;
    int role = 0;
    int place = 0;  // Among the role's agents.
  };
  struct Role {
    JobSetup setup;
    std::vector<int> seats;
    int seats_before = 0;  // Those of the earlier roles.
  };

  // Takes the table's spec, task, factory and any stages. Fails as PrepareJob does.
  static absl::StatusOr<Game> Create(JobSetup table, const std::string& device);

  // Each role's, in its model's order. Fails with InvalidArgument unless they fit.
  absl::StatusOr<std::vector<Weights>> Split(const Weights& weights) const;
  // The job's list, from those of the roles. The manifest is that of the parameters or the
  // gradient.
  static TensorList Join(const Manifest& manifest, std::span<const TensorList> parts);
  // The job's statistics of so many observations, from those of the roles.
  static Moments Join(double count, std::span<const Moments> parts);

  // Its graph has no nodes, but the manifests of all roles together.
  JobSetup table;
  Roles described;
  std::vector<Role> roles;
  std::vector<Seat> seats;
  size_t state_column = 0;

  bool rivals = false;  // As a blueprint has it.
  bool self_play = false;
  double gamma = 1;  // The job may leave it out.
};

}  // namespace eligo
