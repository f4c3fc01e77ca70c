#include "worker/backends/torch_loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "worker/backends/trace_layout.h"

namespace eligo {
namespace {

absl::StatusOr<const TorchModule*> Load() {
  ELIGO_ASSIGN_OR_RETURN(const std::filesystem::path path, FindTorchModule());
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "EligoTorchModule");
  if (entry == nullptr) {
    const char* why = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one per thread.
    return absl::FailedPreconditionError(absl::StrCat("cannot load the torch backend: ", why));
  }
  return reinterpret_cast<decltype(&EligoTorchModule)>(entry)();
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

absl::StatusOr<std::filesystem::path> FindTorchModule() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  std::filesystem::path path = program.parent_path().parent_path() / "lib/eligo/libeligo_torch.so";
  if (error || !std::filesystem::exists(path, error)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the job needs the torch backend, but ", path.string(),
                     " is missing; build it with `tools/build eligo_torch`"));
  }
  return path;
}

absl::StatusOr<const TorchModule*> LoadTorchModule() {
  static const absl::StatusOr<const TorchModule*>& module = *new auto(Load());
  return module;
}

double EstimateTorchMemory(const Graph& graph, const BackendConfig& config) {
  double per_sample = 0;
  double largest = 0;
  for (const Node& node : graph.nodes) {
    const double values = ElementCount(node.shape) + KeptValues(graph, node);
    per_sample += values;
    largest = std::max(largest, values);
  }
  // Errors and scaled copies exist for a few nodes at a time.
  per_sample += 3 * largest;
  const double envs = config.envs;
  const double values = per_sample * envs * (config.steps + 1.0) +
                        envs * TraceLayout(graph, config).size + graph.parameters.total_size() +
                        graph.gradient.total_size();
  return values * SizeOf(graph.parameters.type());
}

}  // namespace eligo
