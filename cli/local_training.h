// The service in one process, with a function call for a link.
#pragma once

#include <functional>

#include "server/store/local_run.h"
#include "worker/worker.h"

namespace eligo::cli {

// All but `closing` are called by the thread that trains.
struct TrainingHooks {
  std::function<bool()> should_pause;  // Not asked again once it says so.
  std::function<void(const v1::JobEvent&)> tell;
  std::function<void(const v1::Job&)> show;
  // The job computes no more, and has only to be saved. It must be quick.
  std::function<void()> closing = [] {};
  // If set, training stands still after each point or evaluation that was told, until this returns.
  // False pauses it right there.
  std::function<bool()> goes_on;
};

// For a worker with one job. That is prepared to check it, for its blueprint and to start it, and
// each time could cost the start of a Python.
Preparer PreparingOnce(Preparer prepare);

// Returns when the job is over, paused, or queued because the one worker refused it.
v1::Job TrainLocally(LocalRun& run, const WorkerOptions& worker, const TrainingHooks& hooks);

absl::Status WriteReport(const FolderLock& folder, const v1::Job& status);

}  // namespace eligo::cli
