// Counts this program's allocations by replacing operator new, which the sanitizers keep for
// themselves.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <cstdlib>
#include <new>

#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"

namespace {
thread_local int allocations = 0;
}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace eligo {
namespace {

// Neither task ends an episode this soon, so the reports are the same size.
TEST(Shard, AllocatesNoMoreForALongRolloutThanForAShortOne) {
  for (const char* algorithm : {"actor_critic={}", "ppo={minibatches: 2}"}) {
    for (const char* task : {"MountainCar-v0", "Pendulum-v1"}) {
      const auto count = [&](int steps) {
        const v1::JobSpec job = TestJob(
            {algorithm, absl::StrCat("env.builtin=", task), absl::StrCat("rollout.steps=", steps)});
        const auto prepared = PrepareJob(job).value();
        const auto shard = prepared->StartShard(0, {}).value();
        Snapshot snapshot = {.weights = prepared->InitialWeights({}).value()};
        UpdateCursor rounds(job, prepared->blueprint());
        const int before = allocations;
        do {
          snapshot.update = rounds.Next();
          if (!shard->Run(snapshot).ok()) return -1;
          rounds.Advance({});
        } while (!rounds.at_boundary());
        return allocations - before;
      };
      EXPECT_GE(count(1), 0);
      EXPECT_EQ(count(64), count(1)) << algorithm << " on " << task;
    }
  }
}

}  // namespace
}  // namespace eligo

#endif
