#include "worker/process/local_machine.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/build_id.h"
#include "core/base/machine.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/wording.h"
#include "core/protocol/footprint.h"
#include "worker/algorithms/prepare.h"
#include "worker/backends/simd/simd_network.h"
#include "worker/backends/torch_loader.h"
#include "worker/device/gpu.h"

namespace eligo {
namespace {

absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareOn(const std::string& device,
                                                             const EnvAccess& access,
                                                             const v1::JobSpec& spec,
                                                             const JobFiles& files,
                                                             const Printer& print) {
  const v1::ExecutionSpec& execution = spec.execution();
  const bool gpu = device != "cpu";
  if (execution.device() == (gpu ? v1::DEVICE_CPU : v1::DEVICE_CUDA)) {
    return absl::FailedPreconditionError(
        absl::StrCat("execution.device is ", gpu ? "cpu" : "cuda", ", and --device is ", device));
  }
  if (!gpu && execution.aggregation() == v1::AGGREGATION_NCCL) {
    return absl::FailedPreconditionError(
        "execution.aggregation is nccl, which needs --device cuda");
  }
  ELIGO_ASSIGN_OR_RETURN(std::shared_ptr<const PreparedJob> job,
                         PrepareJob(spec, device, FactoryWith(access, files[kCodeFile], print),
                                    {access, files, print}));
  // The memory that a GPU worker offers is its GPU's, but a replay is on its host.
  const int64_t replay = spec.rollout().shards() * ReplayBytes(spec, job->blueprint());
  if (gpu && replay > MemoryForJobs()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the replay needs about ", FormatBytes(replay), " of the host's memory, and ",
                     FormatBytes(MemoryForJobs()), " may be used; lower sac.replay_steps"));
  }
  return job;
}

}  // namespace

WorkerOptions LocalWorkerOptions(const EnvAccess& access) {
  utsname system{};
  uname(&system);
  WorkerOptions options{.name = Printable(absl::StrCat(system.nodename, ":", getpid())),
                        .memory_bytes = MemoryForJobs(),
                        .prepare = std::bind_front(PrepareOn, "cpu", access)};
  options.platform.set_build(BuildId());
  options.platform.set_device("cpu");
  options.platform.set_libraries(absl::StrCat("glibc ", gnu_get_libc_version()));
  options.platform.set_instruction_set(simd::InstructionSet());
  return options;
}

absl::StatusOr<WorkerOptions> OpenDevice(std::string_view device, const EnvAccess& access) {
  WorkerOptions options = LocalWorkerOptions(access);
  if (device == "cpu") return options;
  int index = 0;
  const bool numbered =
      device.starts_with("cuda:") && absl::SimpleAtoi(device.substr(5), &index) && index >= 0;
  if (device != "cuda" && !numbered) {
    return absl::InvalidArgumentError(
        absl::StrCat("--device is ", Quoted(device), "; write cpu, cuda or cuda:N"));
  }
  const std::string name = absl::StrCat("cuda:", index);
  ELIGO_ASSIGN_OR_RETURN(const Gpus* gpus, LoadFromTorch<Gpus>());
  const absl::StatusOr<Gpu> gpu = gpus->open(index);
  if (!gpu.ok()) return Annotate(gpu.status(), absl::StrCat("cannot use ", name));
  const GpuMemory memory = gpu->memory();
  options.memory_bytes = (memory.total_bytes - memory.used_bytes) / 10 * 8;
  options.prepare = std::bind_front(PrepareOn, name, access);
  options.collective = gpu->collective;
  options.gpu_memory = gpu->memory;
  options.gpu_health = gpu->health;
  options.platform.set_device("cuda");
  options.platform.set_instruction_set(gpu->model);
  return options;
}

int ThreadsFor(const WorkerOptions& worker, int asked) {
  return asked > 0 ? asked : worker.gpu_memory ? 1 : UsableThreads();
}

}  // namespace eligo
