#include "worker/backends/torch_loader.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/network/trace_layout.h"

namespace eligo {
namespace {

std::filesystem::path ModulePath() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  return program.parent_path().parent_path() / "lib/eligo/libeligo_torch.so";
}

bool ModuleExists() { return access(ModulePath().c_str(), F_OK) == 0; }

char* Builder() { return std::getenv("ELIGO_TORCH_BUILDER"); }  // NOLINT(concurrency-mt-unsafe)

absl::Status BuildModule() {
  // This thread blocks the signals that should end the build.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  char* const words[] = {Builder(), nullptr};
  pid_t child = 0;
  int status = 0;
  const bool built = posix_spawn(&child, words[0], nullptr, &attributes, words, environ) == 0 &&
                     TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
  posix_spawnattr_destroy(&attributes);
  if (built) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the job needs the torch backend, and ", words[0], " did not build it"));
}

absl::Status LoaderFault() {
  const char* why = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one per thread.
  return absl::FailedPreconditionError(absl::StrCat("cannot load the torch backend: ", why));
}

absl::StatusOr<void*> Load() {
  ELIGO_RETURN_IF_ERROR(CheckTorchAvailable());
  if (!ModuleExists()) ELIGO_RETURN_IF_ERROR(BuildModule());
  void* library = dlopen(ModulePath().c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return LoaderFault();
  return library;
}

// How many values a node keeps for the backward pass, beside its result.
double KeptValues(const Graph& graph, const Node& node) {
  if (node.weight == kNone || node.inputs.empty()) return 0;
  const double size = ElementCount(node.shape);
  if (std::holds_alternative<op::LayerNorm>(node.operation)) return size;
  // Each row of the weight meets one patch of the input for each of its results.
  const double rows = graph.parameters[node.weight].shape.front();
  const double patch = graph.parameters.size(node.weight) / rows;
  return std::holds_alternative<op::RowConv>(node.operation) ? size * patch : size / rows * patch;
}

}  // namespace

absl::Status CheckTorchAvailable() {
  if (ModuleExists() || Builder() != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the job needs the torch backend, but ", ModulePath().string(),
      " is missing. The Python wheel leaves it out; the conda package and the image have it "
      "(docs/install.md), and in a checkout, build it with `tools/build eligo_torch`"));
}

absl::StatusOr<const void*> FindInTorchModule(const char* symbol) {
  static const absl::StatusOr<void*>& library = *new auto(Load());
  ELIGO_RETURN_IF_ERROR(library.status());
  const void* address = dlsym(*library, symbol);
  if (address == nullptr) return LoaderFault();
  return address;
}

double EstimateTorchMemory(const Graph& graph, const NetworkConfig& config,
                           const TraceLayout& traces) {
  double per_sample = 0;
  double largest = 0;
  for (const Node& node : graph.nodes) {
    const double values = ElementCount(node.shape) + KeptValues(graph, node);
    // Its gate, its change and a scan's pieces.
    if (const auto* gru = std::get_if<op::MinGru>(&node.operation)) per_sample += 4.0 * gru->size;
    per_sample += values;
    largest = std::max(largest, values);
  }
  // Errors and scaled copies exist for a few nodes at a time.
  per_sample += 3 * largest;
  const double envs = config.envs;
  // The traces are saved and restored in one piece, so they count twice.
  const double values = per_sample * envs * (config.steps + 1.0) + 2 * envs * traces.size +
                        graph.parameters.total_size() + graph.gradient.total_size();
  return values * SizeOf(graph.parameters.type());
}

}  // namespace eligo
