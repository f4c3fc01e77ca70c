#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/formats/shard_state.h"
#include "worker/rollout/episode.h"
#include "worker/rollout/observation_rows.h"

namespace eligo {

// How much the imitation term counts in a rollout that begins at that step of the job.
double ImitationWeight(const JobSetup& setup, int64_t steps);

// What a teacher would have done in each step that a shard has played (DAgger: Ross, Gordon and
// Bagnell, 2011). It keeps the newest rollouts that fit in 64 MiB. Not thread-safe.
class Notebook {
 public:
  // The setup must outlive it.
  Notebook(const JobSetup& setup, const EnvRange& range) : setup_(setup), range_(range) {}

  static double EstimateBytes(const JobSetup& setup);

  const Lessons& lessons() const { return lessons_; }

  // Takes a rollout, which ended at that `clock`, and how far its episodes had come before it.
  absl::Status Add(const ObservationRows& observations, std::span<const uint8_t> masks,
                   std::span<const Ending> endings, std::span<const EpisodeProgress> before,
                   uint64_t clock);

  // Frees the lessons and the teacher.
  void Close();

  void Save(std::vector<SectionWriter>& sections) const;
  absl::Status Restore(Sections& sections);

 private:
  size_t samples() const { return static_cast<size_t>(range_.count) * setup_.config.steps; }
  // From where the teacher must see the rollouts again, to have its state in the running episodes.
  size_t FirstOfRunningEpisodes(size_t last_rollout) const;

  const JobSetup& setup_;
  const EnvRange range_;
  Lessons lessons_;
  std::unique_ptr<Teacher> teacher_;  // Made when it is first needed.
};

}  // namespace eligo
