// What the coordinator and the worker share of their protocol (proto/eligo/v1/worker.proto).
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/formats/policy.h"
#include "core/protocol/job_files.h"
#include "eligo/v1/worker.pb.h"

namespace eligo {

// Of what a job's environments print, the end is kept.
inline constexpr size_t kKeptLogBytes = size_t{1} << 20;

inline constexpr int kProtocolVersion = 6;

// How many episodes the mean return covers.
inline constexpr int kEpisodeWindow = 100;

// Of the learning curve, in one Trained, so that it fits in a frame.
inline constexpr int kMostTrainedPoints = 128;

// A message with its attachments. Within one process it is handed over as it is.
template <typename Message>
struct Envelope {
  Message message;
  std::vector<Buffer> attachments;
};
using ToWorker = Envelope<v1::CoordinatorMessage>;
using ToCoordinator = Envelope<v1::WorkerMessage>;

// The form of a job's tensors, which every attachment is checked against.
struct Layout {
  static absl::StatusOr<Layout> Of(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

  // From two attachments and from three, as Attach adds them.
  absl::StatusOr<Normalizer> ReadNormalizer(std::span<const Buffer> attachments) const;
  absl::StatusOr<Weights> ReadWeights(std::span<const Buffer> attachments) const;

  bool operator==(const Layout&) const = default;

  Manifest parameters;
  Manifest gradient;
  int64_t observation_width = 0;  // Of the normaliser's two parts.
  int64_t return_width = 0;
};

// Fails with InvalidArgument unless there are that many.
absl::Status CheckCount(std::span<const Buffer> attachments, size_t count);

// Those that its last attachments are.
inline std::vector<JobFileKind> FilesOf(const v1::Assign& assign) {
  if (assign.start().empty()) return {};
  return FilesOf(assign.spec(), /*only_for_shards=*/true);
}

inline bool KeepsReplay(const v1::Blueprint& blueprint) {
  return blueprint.replay_step_bytes() > 0;
}

// Whether its attachments are shards' states.
inline bool CarriesStates(const v1::CoordinatorMessage& message) { return message.has_assign(); }
inline bool CarriesStates(const v1::WorkerMessage& message) { return message.has_saved(); }

void Attach(const Normalizer& normalizer, std::vector<Buffer>& attachments);
void Attach(const Weights& weights, std::vector<Buffer>& attachments);

// Adds the report of other shards in the same update. Nothing that follows from the whole depends
// on the order of merging.
void MergeReport(v1::RolloutReport part, v1::RolloutReport& whole);

}  // namespace eligo
