// A rollout's shapes never depend on what happens in it, so that one graph can replay it. That is
// why the critic values every step's successor, and not just those of episodes that were cut off.
#include "worker/algorithms/traces/device_rollout.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/algorithms/traces/device_kernels.h"
#include "worker/backends/torch/guard.h"
#include "worker/backends/torch/model_traces.h"
#include "worker/backends/torch/module.h"
#include "worker/device/acting.h"
#include "worker/device/stage.h"

namespace eligo::traces {
namespace {

using at::Tensor;
using torch_backend::Arena;
using torch_backend::Controls;
using torch_backend::Guarded;
using torch_backend::Queue;
using torch_backend::TraceCoefficients;

// What comes back beside the gradient. The observations' means and then their variances follow it.
struct Summary {
  double td_error_sum;
  double entropy_sum;
  double policy_sum;  // Only to tell whether all were finite.
  double trace_square_sum;
  double played_steps;  // Those that were not idle.
  double return_moments[2];
  double episode_count;
  double episodes[kReportedEpisodes][4];
};

// The same values on the device and in pinned memory.
template <typename T>
struct Mirrored {
  Mirrored() = default;
  Mirrored(Arena& arena, int64_t count)
      : device(arena.OnDevice<T>(count)), host(arena.Pinned<T>(count)) {}

  T* device = nullptr;
  std::span<T> host;
};

template <typename Real>
class Rollout final : public DeviceRollout {
 public:
  Rollout(const Graph& graph, const NetworkConfig& config, TraceLayout layout, const Rule& rule,
          DeviceEnvironments environments)
      : layout_(std::move(layout)),
        rule_(rule),
        environments_(std::move(environments)),
        envs_(config.envs),
        steps_(config.steps),
        width_(graph.observation_size()),
        policy_size_(graph.policy_size()),
        model_(graph, config) {}

  absl::Status Load(const Observations& current, std::span<const EpisodeProgress> episodes,
                    std::span<const std::byte> states, std::string_view traces) override {
    ELIGO_RETURN_IF_ERROR(Guarded([&] {
      const at::Device device(model_.config().device);
      arena_.emplace(device);
      queue_ = device.is_cuda() ? torch_backend::MakeGpuQueue(device.index())
                                : std::make_unique<Queue>();
    }));
    return OnQueue([&] {
      Allocate(episodes);
      stage_->Load(current);
      if (!states.empty()) {
        states_ = arena_->View(reinterpret_cast<Real*>(arena_->CopyOf(states)),
                               {envs_, model_.graph().state_size});
      }
      if (!traces.empty()) traces_->Restore(std::as_bytes(std::span(traces)));
    });
  }

  absl::Status Store(std::span<EpisodeProgress> episodes, std::span<std::byte> states) override {
    return OnQueue([&] {
      stage_->Store();
      arena_->Download(buffers_.episodes, episodes, /*pinned=*/false);
      if (!states.empty()) arena_->Download(states_.const_data_ptr(), states, /*pinned=*/false);
    });
  }

  absl::Status StoreTraces(std::span<std::byte> traces) override {
    return OnQueue([&] { traces_->Save(traces); });
  }

  absl::Status Begin(const TensorList& parameters, const Normalizer& normalizer,
                     const DeviceRound& round) override {
    SetControls(normalizer, round);
    std::ranges::copy(parameters.buffer().As<Real>(), parameters_.begin());
    absl::Status played;
    ELIGO_RETURN_IF_ERROR(OnQueue([&] {
      arena_->Upload(controls_.host, controls_.device);
      arena_->Upload(scaling_.host, scaling_.device);
      model_.SetParameters(Arena::OnHost(parameters_));
      const auto work = [&] { played = PlayAndLearn(); };
      stage_->resident() ? queue_->Repeat(work) : work();
      if (round.measure_traces) Put(&summary_.device->trace_square_sum, traces_->SquareSum());
      arena_->Download(model_.gradient().const_data_ptr(), gradient_);
      arena_->Download(summary_.device, summary_.host);
      arena_->Download(moments_.device, moments_.host);
    }));
    return played;
  }

  absl::StatusOr<DeviceResult> Finish() override {
    DeviceResult result;
    const Summary& summary = summary_.host[0];
    ELIGO_RETURN_IF_ERROR(OnQueue([&] {
      queue_->Wait();
      if (!std::isfinite(summary.policy_sum)) {
        result.fault = FindFault("the actor's output", acting_.policies, policy_size_);
      }
      if (!result.fault && !std::isfinite(summary.td_error_sum)) {
        result.fault = FindFault("the TD error", buffers_.td_errors, 1);
      }
    }));
    result.gradient = TensorList::Uninitialized(model_.graph().gradient);
    std::ranges::copy(gradient_, result.gradient.MutableValues<Real>().begin());
    const auto moments = [&](std::span<const double> parts, size_t width) {
      if (width == 0) return Moments();
      return Moments::FromParts(summary.played_steps, parts.first(width), parts.last(width));
    };
    result.statistics = {moments(moments_.host, observation_width_),
                         moments(summary.return_moments, return_width_)};
    result.episode_count = static_cast<int64_t>(summary.episode_count);
    const size_t listed = std::min<int64_t>(result.episode_count, kReportedEpisodes);
    for (const auto& [step, env, total, length] : std::span(summary.episodes).first(listed)) {
      result.episodes.push_back(
          {static_cast<int>(step), static_cast<int>(env), total, static_cast<int64_t>(length)});
    }
    result.td_error_sum = summary.td_error_sum;
    result.entropy_sum = summary.entropy_sum;
    result.trace_square_sum = summary.trace_square_sum;
    return result;
  }

 private:
  absl::Status OnQueue(absl::FunctionRef<void()> work) {
    return Guarded([&] { queue_->Within(work); }, model_.running());
  }

  void Allocate(std::span<const EpisodeProgress> episodes) {
    Arena& arena = *arena_;
    model_.Allocate();
    traces_.emplace(model_, layout_);
    controls_ = {arena, 1};
    scaling_ = {arena, 2 * width_};
    summary_ = {arena, 1};
    moments_ = {arena, 2 * width_};
    parameters_ = arena.Pinned<Real>(model_.graph().parameters.total_size());
    gradient_ = arena.Pinned<Real>(model_.graph().gradient.total_size());
    stage_.emplace(environments_, model_.graph(), steps_, controls_.device, arena, *queue_);

    const int64_t samples = envs_ * steps_;
    const auto reals = [&](int64_t each) { return arena.OnDevice<Real>(samples * each); };
    acting_ = {.play = stage_->play(),
               .mean = scaling_.device,
               .scale = scaling_.device + width_,
               .current = arena.OnDevice<Real>(envs_ * width_),
               .inputs = reals(width_),
               .successors = reals(width_),
               .policies = reals(policy_size_),
               .exponents = reals(policy_size_),
               .exponentials = reals(policy_size_)};
    buffers_ = {.play = stage_->play(),
                .rule = rule_,
                .episodes = arena.CopyOf(episodes),
                .progress = arena.OnDevice<EpisodeProgress>(samples),
                .td_errors = reals(1),
                .objectives = arena.OnDevice<Objective<Real>>(samples),
                .heads = {{reals(1), reals(1)}, {reals(1), reals(1)}}};
    entropies_ = arena.OnDevice<double>(samples);
    actor_gradient_ = reals(policy_size_);
    critic_gradient_ = arena.View(reals(1), {samples, 1}).fill_(rule_.critic_weight);
  }

  void SetControls(const Normalizer& normalizer, const DeviceRound& round) {
    observation_width_ = normalizer.observations.width();
    return_width_ = normalizer.returns.width();
    controls_.host[0] = {.clock = round.clock,
                         .temperature = round.temperature,
                         .entropy_weight = round.entropy_weight,
                         .observation_limit = Normalizer::Limit(normalizer.observations),
                         .reward_scaling = {Normalizer::Scale(normalizer.returns, 0),
                                            Normalizer::Limit(normalizer.returns)}};
    std::ranges::copy(normalizer.observations.mean(), scaling_.host.begin());
    for (int64_t i = 0; i < width_; ++i) {
      scaling_.host[width_ + i] = Normalizer::Scale(normalizer.observations, i);
    }
  }

  absl::Status PlayAndLearn() {
    const bool recurrent = states_.defined();
    const Tensor first_states = recurrent ? states_.clone() : Tensor();
    const Tensor endings =
        arena_->View(reinterpret_cast<const uint8_t*>(acting_.play.endings), {steps_, envs_, 1});
    for (int step = 0; step < steps_; ++step) {
      acting_.Observe(step);
      const Tensor policy =
          model_.Policy(arena_->View(acting_.current, {envs_, width_}), states_).contiguous();
      acting_.Choose(step, policy.const_data_ptr<Real>());
      ELIGO_RETURN_IF_ERROR(stage_->Step(step));
      if (recurrent) states_.masked_fill_(endings[step].ne(0), 0);
    }
    acting_.ObserveSuccessors();
    model_.Record(Samples(acting_.inputs, width_), first_states,
                  recurrent ? endings.ne(0).transpose(0, 1) : Tensor());
    const Tensor values = model_.RecordedValues().contiguous();
    const Tensor next =
        model_.Values(Samples(acting_.successors, width_), model_.RecordedStates()).contiguous();
    buffers_.Assess(values.const_data_ptr<Real>(), next.const_data_ptr<Real>());
    acting_.Gradient(buffers_.objectives, actor_gradient_, entropies_);
    const auto coefficients = [&](Head head) {
      return TraceCoefficients{
          arena_->View(buffers_.heads[head].gradient_coefficient, {envs_, steps_}),
          arena_->View(buffers_.heads[head].carry_coefficient, {envs_, steps_})};
    };
    traces_->Learn({Samples(actor_gradient_, policy_size_), critic_gradient_},
                   {coefficients(kActor), coefficients(kCritic)});
    Summarize();
    stage_->Rewind();
    return absl::OkStatus();
  }

  void Summarize() {
    Summary* summary = summary_.device;
    Put(&summary->td_error_sum, Samples(buffers_.td_errors, 1).abs().sum(at::kDouble));
    Put(&summary->entropy_sum, Samples(entropies_, 1).sum());
    Put(&summary->policy_sum, Samples(acting_.policies, policy_size_).sum(at::kDouble));

    const Tensor endings =
        arena_->View(reinterpret_cast<const uint8_t*>(acting_.play.endings), {steps_, envs_});
    const Tensor played = endings.ne(static_cast<int>(Ending::kIdle));
    const Tensor count = played.sum(at::kDouble);
    Put(&summary->played_steps, count);
    const auto measure = [&](double* moments, const Tensor& rows, const Tensor& counted) {
      const Tensor shares = counted.reshape({-1, 1}).div(count.clamp_min(1));
      const Tensor mean = rows.mul(shares).sum(0);
      Put(moments, mean);
      Put(moments + mean.numel(), rows.sub(mean).square_().mul_(shares).sum(0));
    };
    if (observation_width_ > 0) {
      measure(moments_.device, Samples(acting_.play.observations, width_), played);
    }
    constexpr int64_t kFields = sizeof(EpisodeProgress) / sizeof(double);
    measure(summary->return_moments,
            Samples(&buffers_.progress->total_reward, kFields)
                .narrow(1, offsetof(EpisodeProgress, discounted_return) / sizeof(double), 1),
            played.t());

    const Tensor counts = endings.ne(0).logical_and(played).flatten().cumsum(0, at::kLong);
    Put(&summary->episode_count, counts[-1]);
    acting_.ListEpisodes(buffers_.progress, counts.const_data_ptr<int64_t>(),
                         &summary->episodes[0][0]);
  }

  template <typename T>
  Tensor Samples(const T* memory, int64_t each) const {
    return arena_->View(memory, {envs_ * steps_, each});
  }

  void Put(const double* place, const Tensor& values) const {
    arena_->View(place, {values.numel()}).copy_(values);
  }

  // Of values [envs, steps, each], the earliest.
  std::optional<DeviceResult::Fault> FindFault(std::string_view what, const Real* memory,
                                               int64_t each) const {
    std::vector<Real> values(envs_ * steps_ * each);
    arena_->Download(memory, std::span(values), /*pinned=*/false);
    for (int step = 0; step < steps_; ++step) {
      for (int env = 0; env < envs_; ++env) {
        for (const Real value : std::span(values).subspan((env * steps_ + step) * each, each)) {
          if (!std::isfinite(value))
            return DeviceResult::Fault{step, env, absl::StrCat(what, " is ", value)};
        }
      }
    }
    return std::nullopt;
  }

  const TraceLayout layout_;
  const Rule rule_;
  const DeviceEnvironments environments_;
  const int64_t envs_;
  const int64_t steps_;
  const int64_t width_;
  const int64_t policy_size_;
  int64_t observation_width_ = 0;  // Of the normaliser's parts.
  int64_t return_width_ = 0;

  torch_backend::Model model_;
  std::optional<torch_backend::ModelTraces> traces_;
  std::optional<Arena> arena_;
  Mirrored<Controls> controls_;
  Mirrored<double> scaling_;  // The observations' means, and then their scales.
  Mirrored<Summary> summary_;
  Mirrored<double> moments_;
  std::span<Real> parameters_;  // Pinned, as is the gradient.
  std::span<Real> gradient_;
  torch_backend::Acting<Real> acting_{};
  RuleBuffers<Real> buffers_{};
  double* entropies_ = nullptr;
  Real* actor_gradient_ = nullptr;  // At each head's output.
  Tensor critic_gradient_;
  Tensor states_;  // Undefined unless the model is recurrent.
  std::optional<torch_backend::Stage> stage_;
  std::unique_ptr<Queue> queue_;  // Last, so that its work has ended before any memory is freed.
};

std::unique_ptr<DeviceRollout> MakeRollout(const Graph& graph, const NetworkConfig& config,
                                           const TraceLayout& layout, const Rule& rule,
                                           DeviceEnvironments environments) {
  return WithReal(graph.parameters.type(),
                  [&]<typename Real>(Real) -> std::unique_ptr<DeviceRollout> {
                    return std::make_unique<Rollout<Real>>(graph, config, layout, rule,
                                                           std::move(environments));
                  });
}

}  // namespace

ELIGO_EXPORT const DeviceRollouts kEligoTraceRollouts = {&MakeRollout};

}  // namespace eligo::traces
