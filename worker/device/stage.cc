#include "worker/device/stage.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace eligo::torch_backend {

Stage::Stage(const DeviceEnvironments& source, const Graph& graph, int steps,
             const Controls* controls, Arena& arena, Queue& queue)
    : source_(source), arena_(arena), queue_(queue) {
  const int64_t envs = source.range.count;
  const int64_t width = graph.observation_size();
  const int64_t options = graph.policy_size() - 2 * std::ssize(source.units);
  const int64_t mask_size = source.masked ? options : 0;
  play_ = {
      .cuda_stream = queue.cuda_stream(),
      .range = source.range,
      .steps = steps,
      .width = width,
      .policy_size = graph.policy_size(),
      .controls = controls,
      .choices = static_cast<int>(source.choices.size()),
      .options = options,
      .dimensions = std::ssize(source.units),
      .sizes = arena.CopyOf<int32_t>(source.choices),
      .units = arena.CopyOf<ActionUnits>(source.units),
      .observations = arena.OnDevice<float>((steps + 1) * envs * width),
      .masks = source.masked ? arena.OnDevice<uint8_t>((steps + 1) * envs * mask_size) : nullptr,
      .chosen = arena.OnDevice<int32_t>(steps * envs * std::ssize(source.choices)),
      .amounts = arena.OnDevice<float>(envs * std::ssize(source.units)),
      .last_observations = arena.OnDevice<float>(steps * envs * width),
      .rewards = arena.OnDevice<double>(steps * envs),
      .endings = arena.OnDevice<Ending>(steps * envs)};
  if (resident()) return;
  chosen_ = arena.Pinned<int32_t>(envs * source.choices.size());
  amounts_ = arena.Pinned<float>(envs * source.units.size());
  transitions_ = {
      .rewards = arena.Pinned<double>(envs),
      .endings = arena.Pinned<Ending>(envs),
      .last_observations = arena.Pinned<float>(envs * width),
      .next = {arena.Pinned<float>(envs * width), arena.Pinned<uint8_t>(envs * mask_size)}};
}

void Stage::Load(const Observations& current) {
  Show(current, 0, /*pinned=*/false);
  if (!resident()) return;
  builtin_ = {.max_steps = source_.builtin->max_steps,
              .rules = arena_.CopyOf(source_.builtin->rules),
              .states = arena_.CopyOf<std::byte>(source_.builtin->states),
              .episodes = arena_.CopyOf<BuiltinMemory::Episode>(source_.builtin->episodes)};
}

void Stage::Store() const {
  if (!resident()) return;
  arena_.Download(builtin_.states, source_.builtin->states, /*pinned=*/false);
  arena_.Download(builtin_.episodes, source_.builtin->episodes, /*pinned=*/false);
}

absl::Status Stage::Step(int step) {
  if (resident()) {
    StepBuiltin(source_.builtin->name, builtin_, play_, step);
    return absl::OkStatus();
  }
  const int64_t first = int64_t{step} * play_.range.count;
  arena_.Download(play_.chosen + first * play_.choices, chosen_);
  arena_.Download(play_.amounts, amounts_);
  queue_.Wait();  // Also for the last step's uploads, whose buffers are now written again.
  ELIGO_RETURN_IF_ERROR(source_.step({chosen_, amounts_}, transitions_));
  arena_.Upload(transitions_.rewards, play_.rewards + first);
  arena_.Upload(transitions_.endings, play_.endings + first);
  if (std::ranges::count(transitions_.endings, Ending::kNone) < play_.range.count) {
    arena_.Upload(transitions_.last_observations, play_.last_observations + first * play_.width);
  }
  Show(transitions_.next, step + 1, /*pinned=*/true);
  return absl::OkStatus();
}

void Stage::Rewind() const {
  const auto rewind = [&](const auto* memory, int64_t size) {
    const at::Tensor steps = arena_.View(memory, {play_.steps + 1, play_.range.count * size});
    steps[0].copy_(steps[play_.steps]);
  };
  rewind(play_.observations, play_.width);
  if (source_.masked) rewind(play_.masks, play_.options);
}

void Stage::Show(const Observations& observations, int64_t step, bool pinned) const {
  arena_.Upload(observations.values, play_.observations + step * observations.values.size(),
                pinned);
  arena_.Upload(observations.masks, play_.masks + step * observations.masks.size(), pinned);
}

}  // namespace eligo::torch_backend
