#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/events/job_store.h"

namespace eligo::simulation {

// A state folder in memory.
class MemoryStore final : public JobStore {
 public:
  struct Run {
    v1::JobSpec spec;
    v1::Job job;
    DesiredState desired = DesiredState::kRun;
    std::map<int64_t, Checkpoint> checkpoints;            // By update.
    std::map<int64_t, std::vector<Buffer>> pieces;        // Of the replay, likewise.
    std::map<int64_t, v1::Progress> curve;                // By steps.
    std::vector<std::pair<int64_t, double>> evaluations;  // Their steps and returns.
    std::vector<v1::JobEvent> news;                       // All other events.

    const Checkpoint& newest() const { return checkpoints.rbegin()->second; }
  };

  absl::StatusOr<StoredJob> Load(const std::string& job_id) override {
    const Run& run = runs.at(job_id);
    if (run.checkpoints.empty()) return StoredJob{run.spec};
    Checkpoint checkpoint = run.newest();
    const v1::ReplayIndex& index = checkpoint.replay.index;
    for (int shard = 0; !index.pieces().empty() && shard < index.begins_size(); ++shard) {
      std::string stream;
      for (const v1::ReplayIndex::Piece& piece : index.pieces()) {
        stream.resize(piece.begins(shard));
        stream += run.pieces.at(piece.update())[shard].bytes();
      }
      checkpoint.replay.whole.push_back(Buffer::CopyOf(stream.substr(index.begins(shard))));
    }
    return StoredJob{run.spec, checkpoint, Hash(checkpoint)};
  }

  absl::StatusOr<std::string> WriteCheckpoint(const std::string& job_id,
                                              const Checkpoint& checkpoint) override {
    Run& run = runs.at(job_id);
    const int64_t update = checkpoint.header.tally().updates();
    if (!checkpoint.replay.unwritten.empty()) run.pieces[update] = checkpoint.replay.unwritten;
    run.checkpoints[update] = checkpoint;
    run.checkpoints[update].replay = {checkpoint.replay.index};
    return Hash(checkpoint);
  }

  absl::Status Record(const v1::Job& job, std::span<const v1::JobEvent> events) override {
    Run& run = runs.at(job.job_id());
    run.job = job;
    for (const v1::JobEvent& event : events) {
      if (event.has_recovery()) {
        run.curve.erase(run.curve.upper_bound(event.recovery().steps()), run.curve.end());
        std::erase_if(run.evaluations,
                      [&](const auto& each) { return each.first > event.recovery().steps(); });
      }
      if (event.has_evaluation()) {
        std::erase_if(run.evaluations,
                      [&](const auto& each) { return each.first >= event.evaluation().steps(); });
        run.evaluations.emplace_back(event.evaluation().steps(), event.evaluation().mean_return());
      } else if (event.has_progress()) {
        run.curve.erase(run.curve.lower_bound(event.progress().steps()), run.curve.end());
        run.curve[event.progress().steps()] = event.progress();
      } else {
        run.news.push_back(event);
      }
    }
    return absl::OkStatus();
  }

  static std::string Hash(const Checkpoint& checkpoint) {
    const std::string_view bytes = checkpoint.weights.parameters.buffer().bytes();
    return absl::StrCat(std::hash<std::string_view>()(bytes));
  }

  std::map<std::string, Run> runs;  // By id, which is also the order of submission.
};

}  // namespace eligo::simulation
