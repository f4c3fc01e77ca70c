// What eligo puts between the observation and a model's own layers (docs/models.md).
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/model/observation_parts.h"

namespace eligo {

// The observation's arrays, by who may see them.
struct ModelInputs {
  // `critic_only` has the keys of `env.critic_only`. Fails, naming one that is wrong.
  static absl::StatusOr<ModelInputs> Of(const v1::Task& task,
                                        std::span<const std::string> critic_only, bool in_game);

  // Adds the nodes that make one result of these arrays, with names that begin with `prefix`, and
  // returns its name. With an image that is convolved, the result is a vector.
  std::string Gather(std::span<const ObservationPart> arrays, bool convolve_images,
                     const std::string& prefix, v1::GraphSpec& graph) const;

  std::vector<ObservationPart> shared;
  std::vector<ObservationPart> critic_only;
  int64_t frames = 1;
  bool in_game = false;
};

// Whether a game that shows it is taken for a board game.
bool IsBoard(const ObservationPart& array);

// Whether `model.convolve_images` applies to it. Some images are too small.
bool IsConvolved(const ObservationPart& array, bool in_game);

}  // namespace eligo
