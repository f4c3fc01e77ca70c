#include "worker/backends/torch/guard.h"

#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>
#include <c10/core/InferenceMode.h>
#include <malloc.h>

#include <exception>
#include <mutex>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace eligo::torch_backend {
namespace {

using at::Tensor;

void SetUpProcess() {
  at::set_num_threads(1);
  // MKL picks its kernels on first use. This has that happen before two threads can race to it.
  const Tensor square = at::ones({32, 32}, at::kFloat);
  square.mm(square).tanh_();
#ifdef __GLIBC__
  // Every rollout frees its tensors and asks for them again. By default glibc gives that memory
  // back to the kernel each time, and a convolutional model then spends much of its time on page
  // faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);   // NOLINT(concurrency-mt-unsafe): it takes the heap's lock.
  mallopt(M_TRIM_THRESHOLD, 128 << 20);  // NOLINT(concurrency-mt-unsafe)
#endif
}

// OpenMP and MKL keep their thread counts by calling thread, so each caller has to set its own.
void ComputeOnThisThreadOnly() {
  static std::once_flag once;
  std::call_once(once, SetUpProcess);
  thread_local bool done = false;
  if (!std::exchange(done, true)) at::init_num_threads();
}

}  // namespace

void Compute(absl::FunctionRef<void()> work) {
  ComputeOnThisThreadOnly();
  const c10::InferenceMode no_autograd;
  work();
}

absl::Status Guarded(absl::FunctionRef<void()> work, const Node* const& running) {
  const auto failure = [&](std::string_view what) {
    const std::string where =
        running ? absl::StrCat(" in node \"", absl::Utf8SafeCEscape(running->name), "\"") : "";
    return absl::InternalError(absl::StrCat("the torch backend failed", where, ": ", what));
  };
  try {
    Compute(work);
    return absl::OkStatus();
  } catch (const c10::OutOfMemoryError& error) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the device ran out of memory; lower rollout.envs_per_shard, rollout.steps or the model's "
        "size, or raise ppo.minibatches or set actor_critic.traces: truncated. ",
        error.what_without_backtrace()));
  } catch (const c10::Error& error) {
    return failure(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return failure(error.what());
  }
}

}  // namespace eligo::torch_backend
