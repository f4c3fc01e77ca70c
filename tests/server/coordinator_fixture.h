#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "core/protocol/job_status.h"
#include "tests/server/simulation/cluster.h"

namespace eligo::simulation {

class CoordinatorTest : public ::testing::Test {
 protected:
  CoordinatorTest() { cluster.StartServer(); }

  void AlwaysSpread() {
    cluster.CrashServer();
    cluster.settings.always_spread = true;
    cluster.StartServer();
  }

  v1::Job Status(const std::string& id) const { return cluster.Status(id); }
  const MemoryStore::Run& Stored(const std::string& id) const { return cluster.store.runs.at(id); }
  void Settle() { timeline.RunFor(absl::Milliseconds(500)); }

  void RunToUpdate(const std::string& id, int64_t update) {
    EXPECT_TRUE(timeline.RunUntil([&] { return Status(id).updates() >= update; }));
  }
  v1::Job Finish(const std::string& id) {
    EXPECT_TRUE(timeline.RunUntil([&] { return IsFinal(Status(id).state()); }));
    return Status(id);
  }
  int64_t AppliedGradients() const {
    int64_t sum = 0;
    for (const v1::Worker& worker : cluster.coordinator().Workers()) {
      sum += worker.applied_gradients();
    }
    return sum;
  }

  static std::string FaultFreeHash(const v1::JobSpec& job) {
    Timeline own_timeline(0);
    Cluster own(own_timeline);
    own.StartServer();
    own.AddWorker(1);
    const std::string id = own.Submit(job);
    own_timeline.RunUntil([&] { return IsFinal(own.Status(id).state()); });
    return own.Status(id).parameters_sha256();
  }

  static WorkerOptions OnBuild(const char* build) {
    WorkerOptions options;
    options.platform.set_build(build);
    return options;
  }

  Timeline timeline{1};
  Cluster cluster{timeline};
};

}  // namespace eligo::simulation
