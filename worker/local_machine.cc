#include "worker/local_machine.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "core/machine.h"
#include "core/status_macros.h"
#include "core/text.h"
#include "worker/backends/simd/simd_backend.h"
#include "worker/build_id.h"
#include "worker/learn/plan.h"

namespace eligo {
namespace {

absl::StatusOr<std::shared_ptr<const Program>> PlanOnProcessor(
    const EnvironmentFactory& make_environment, const v1::JobSpec& spec) {
  if (spec.execution().device() == v1::DEVICE_CUDA) {
    return absl::FailedPreconditionError(
        "execution.device is cuda, and this eligo was built without CUDA");
  }
  if (spec.execution().aggregation() == v1::AGGREGATION_NCCL) {
    return absl::FailedPreconditionError(
        "execution.aggregation is nccl, and this eligo was built without NCCL");
  }
  ELIGO_ASSIGN_OR_RETURN(Plan plan, PlanJob(spec, "cpu", make_environment));
  return std::move(plan.program);
}

}  // namespace

WorkerOptions LocalWorkerOptions(const EnvAccess& access) {
  utsname system{};
  uname(&system);
  WorkerOptions options{.name = Printable(absl::StrCat(system.nodename, ":", getpid())),
                        .memory_bytes = UsableMemory() / 10 * 8,
                        .plan = std::bind_front(PlanOnProcessor, FactoryWith(access))};
  options.platform.set_build(BuildId());
  options.platform.set_device("cpu");
  options.platform.set_instruction_set(simd::InstructionSet());
  return options;
}

}  // namespace eligo
