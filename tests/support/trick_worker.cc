// The production worker, made slow, deadly, many or a would-be GPU, for the service's tests and
// benchmarks.
#include <atomic>
#include <csignal>
#include <iostream>
#include <optional>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "tests/support/fake_gpu/fake_device.h"
#include "tests/support/fake_gpu/fake_library.h"
#include "tests/support/toy_job.h"
#include "worker/algorithms/prepare.h"
#include "worker/device/cuda/open_gpu.h"
#include "worker/process/connection.h"
#include "worker/process/local_machine.h"

// NOLINTBEGIN: the flags' macros.
ABSL_FLAG(std::string, server, "", "The coordinator");
ABSL_FLAG(std::string, tls_ca, "", "As the real worker's");
ABSL_FLAG(std::vector<std::string>, allow_env, {}, "As the real worker's");
ABSL_FLAG(std::string, name, "trick", "What the worker calls itself");
ABSL_FLAG(int, count, 1, "Be this many workers, each with a thread and a connection of its own");
ABSL_FLAG(int64_t, hang_after, -1, "Never come back from a shard's round after this many");
ABSL_FLAG(int64_t, toy, 0, "Run the toy job with this many parameters, whatever the job");
ABSL_FLAG(double, slowdown, 1, "Each rollout takes this many times as long");
ABSL_FLAG(absl::Duration, delay, absl::ZeroDuration(), "And this much longer");
ABSL_FLAG(std::string, poison, "", "Die in the first rollout of a job with this name");
ABSL_FLAG(absl::Duration, keepalive, absl::Seconds(10), "As the real worker's");
ABSL_FLAG(bool, gpu, false, "Act as a GPU, on LibTorch's CPU device and the tests' CUDA and NCCL");
ABSL_FLAG(int64_t, gpu_dies_at, 0, "Its kernel of that number touches an illegal address");
ABSL_FLAG(bool, gpu_full, false, "Its cudaMalloc fails");
// NOLINTEND

namespace eligo {
namespace {

// Runs a kernel that computes nothing, as a GPU's shard would run its rollout.
class TokenKernel {
 public:
  absl::Status Run() {
    static std::atomic<int64_t> kernels = 0;
    try {
      queue_->Repeat(0, [&] {
        LaunchFakeKernel(queue_->cuda_stream(), [] {
          if (++kernels == absl::GetFlag(FLAGS_gpu_dies_at)) fake_device.dead = true;
        });
      });
      queue_->Wait();
      return absl::OkStatus();
    } catch (const std::exception& error) {
      return absl::InternalError(error.what());
    }
  }

 private:
  FakeLibrary::Pools pools_;
  const std::unique_ptr<device::Queue> queue_ = FakeLibrary::MakeQueue(pools_);
};

class TrickShard final : public Shard {
 public:
  TrickShard(std::unique_ptr<Shard> real, bool deadly) : real_(std::move(real)), deadly_(deadly) {
    if (absl::GetFlag(FLAGS_gpu)) kernel_.emplace();
  }

  absl::Status Begin(const Snapshot& snapshot) override { return real_->Begin(snapshot); }
  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    return WithTricks([&] { return real_->Run(snapshot); });
  }
  absl::StatusOr<Buffer> Save(Spool* spool) const override { return real_->Save(spool); }
  ReplayNews SaveReplay(int64_t stored, Spool& spool) const override {
    return real_->SaveReplay(stored, spool);
  }
  absl::Status RestoreReplay(const Buffer& whole) override { return real_->RestoreReplay(whole); }
  int abandoned_episodes() const override { return real_->abandoned_episodes(); }

  template <typename Round>
  std::invoke_result_t<Round> WithTricks(Round round) {
    if (deadly_) std::raise(SIGKILL);
    if (rounds_++ == absl::GetFlag(FLAGS_hang_after)) {
      std::cerr << "hanging\n";
      absl::SleepFor(absl::InfiniteDuration());
    }
    if (kernel_) ELIGO_RETURN_IF_ERROR(kernel_->Run());
    const absl::Time start = absl::Now();
    auto result = round();
    absl::SleepFor((absl::Now() - start) * (absl::GetFlag(FLAGS_slowdown) - 1) +
                   absl::GetFlag(FLAGS_delay));
    return result;
  }

  Shard* real() const { return real_.get(); }

 private:
  static inline std::atomic<int64_t> rounds_ = 0;

  const std::unique_ptr<Shard> real_;
  const bool deadly_;
  std::optional<TokenKernel> kernel_;
};

// A whole rollout on the device counts as one round of the first shard.
class TrickLearner final : public DeviceLearner {
 public:
  TrickLearner(std::unique_ptr<DeviceLearner> real, TrickShard& first)
      : real_(std::move(real)), first_(first) {
    std::cerr << "learning on the device\n";
  }

  absl::StatusOr<LearnedRollout> Run(const Checkpoint& state) override {
    return first_.WithTricks([&] { return real_->Run(state); });
  }

 private:
  const std::unique_ptr<DeviceLearner> real_;
  TrickShard& first_;
};

class TrickJob final : public PreparedJob {
 public:
  TrickJob(std::shared_ptr<const PreparedJob> real, bool deadly)
      : real_(std::move(real)), deadly_(deadly) {}

  const v1::Blueprint& blueprint() const override { return real_->blueprint(); }
  absl::StatusOr<Weights> InitialWeights(const JobFiles& files) const override {
    return real_->InitialWeights(files);
  }
  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard, real_->StartShard(index, state));
    return std::make_unique<TrickShard>(std::move(shard), deadly_);
  }
  absl::StatusOr<std::unique_ptr<DeviceLearner>> LearnOnDevice(std::span<Shard* const> shards,
                                                               int threads) const override {
    std::vector<Shard*> reals;
    reals.reserve(shards.size());
    for (Shard* shard : shards) reals.push_back(dynamic_cast<TrickShard&>(*shard).real());
    ELIGO_ASSIGN_OR_RETURN(auto learner, real_->LearnOnDevice(reals, threads));
    if (learner == nullptr) return nullptr;
    return std::make_unique<TrickLearner>(std::move(learner),
                                          dynamic_cast<TrickShard&>(*shards[0]));
  }
  absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot, const EvaluationPlan& plan,
                                          const std::atomic<bool>& dropped) const override {
    return real_->Evaluate(snapshot, plan, dropped);
  }

 private:
  const std::shared_ptr<const PreparedJob> real_;
  const bool deadly_;
};

void Work(int index) {
  WorkerOptions options = LocalWorkerOptions({.allowed = absl::GetFlag(FLAGS_allow_env)});
  options.name = absl::GetFlag(FLAGS_name) + (index > 0 ? absl::StrCat(".", index) : "");
  if (absl::GetFlag(FLAGS_gpu)) {
    options.platform.set_device("cuda");
    const Gpu gpu = device::OpenGpu(0).value();
    options.collective = gpu.collective;
    options.gpu_health = gpu.health;
    fake_device.has_memory = !absl::GetFlag(FLAGS_gpu_full);
    options.prepare =
        [](const v1::JobSpec& spec, const JobFiles& /*files*/,
           const Printer& /*print*/) -> absl::StatusOr<std::shared_ptr<const PreparedJob>> {
      return PrepareJob(spec, "cpu:0");
    };
  }
  const int64_t toy = absl::GetFlag(FLAGS_toy);
  options.prepare =
      [real = toy > 0 ? ToyPreparer(toy) : options.prepare](
          const v1::JobSpec& spec, const JobFiles& files,
          const Printer& print) -> absl::StatusOr<std::shared_ptr<const PreparedJob>> {
    ELIGO_ASSIGN_OR_RETURN(std::shared_ptr<const PreparedJob> prepared, real(spec, files, print));
    return std::make_shared<const TrickJob>(std::move(prepared),
                                            spec.name() == absl::GetFlag(FLAGS_poison));
  };
  Endpoint endpoint{.address = absl::GetFlag(FLAGS_server),
                    .keepalive = absl::GetFlag(FLAGS_keepalive),
                    .reconnect = absl::Milliseconds(100)};
  if (const std::string ca = absl::GetFlag(FLAGS_tls_ca); !ca.empty()) {
    endpoint.tls.ca = ReadFile(ca).value();
  }
  const auto log = [](std::string_view text) { std::cerr << absl::StrCat(text, "\n"); };
  ThreadPool pool;
  const std::atomic<bool> never = false;
  log(ServeCoordinator(endpoint, options, pool, never, log).message());
}

}  // namespace
}  // namespace eligo

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  absl::ParseCommandLine(count, words);
  std::vector<std::jthread> workers(absl::GetFlag(FLAGS_count));
  for (int index = 0; std::jthread& worker : workers) worker = std::jthread(eligo::Work, index++);
}
