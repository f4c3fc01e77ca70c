// An environment whose spaces, endings and faults a test dictates.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "eligo/v1/job.pb.h"
#include "tests/worker/model/tasks.h"
#include "worker/envs/kinds/factory.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo {

// Observations, masks and rewards are noise that depends on the seed, the environment and the step.
// Rewards also depend on the action.
struct Script {
  v1::Task task = DiscreteTask({3}, {3});
  // How an environment's step ends, counting steps from 0. By default episodes last 5 or 6 steps,
  // terminate and time out in turn, and are out of phase with each other.
  std::function<Ending(int env, int step)> ending = [](int env, int step) {
    const int phase = (step + 3 * env) % 11;
    return phase == 4 ? Ending::kTerminated : phase == 10 ? Ending::kTruncated : Ending::kNone;
  };
  std::function<void(const Actions&)> watch;
  // May change what a step gives.
  std::function<void(int step, const Transitions&)> tamper;
  // The environments whose episodes Restore abandons.
  std::vector<int> abandoned;
};

EnvironmentFactory Scripted(Script script = {});

// A resolved job with a small model, which `overrides` change as `--set` does. Throws if it is bad.
v1::JobSpec TestJob(const std::vector<std::string>& overrides = {});

inline double FigureSum(RoundResult result, const char* name) {
  return AddUpFigures(result.report).at(name).sum;
}

// The job's graph and backend, for the task that its environment has.
inline JobSetup SetupOf(const v1::JobSpec& spec, const std::string& device = "cpu",
                        const EnvironmentFactory& factory = MakeEnvironment) {
  return JobSetup::Create(spec, factory(spec.env(), {}).value()->task(), device, factory).value();
}

}  // namespace eligo
