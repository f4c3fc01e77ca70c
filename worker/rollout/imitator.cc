#include "worker/rollout/imitator.h"

#include <algorithm>
#include <cmath>

#include "core/base/portable_math.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "core/job/starting_defaults.h"

namespace eligo {
namespace {

// Of one update, over all shards.
constexpr int kLessons = 64;
// SAC's tanh reaches a bound only with an infinite mean, which would never come back.
constexpr double kMostSquashed = 0.99;
// About 1/σ², so that a miss weighs as it would in a log-probability.
constexpr double kAmountWeight = 10;
// For an old policy that teaches a new one, which has no such setting.
constexpr double kPolicySmoothing = 0.05;

int LessonsOfShard(const JobSetup& setup) {
  return (kLessons - 1) / setup.spec.rollout().shards() + 1;
}

// The model without its critic. It learns only the tensors that its nodes have.
Graph ActorOf(const Graph& whole) {
  Graph actor = {.parameters = whole.parameters};
  std::vector<TensorInfo> entries(whole.gradient.tensors().begin(), whole.gradient.tensors().end());
  for (TensorInfo& entry : entries) entry.unset = true;
  std::vector<int> moved_to;
  for (Node node : whole.nodes) {
    moved_to.push_back(std::ssize(actor.nodes));
    if (!node.feeds[kActor] && !actor.nodes.empty()) continue;
    node.feeds[kCritic] = false;
    for (int& input : node.inputs) input = moved_to[input];
    for (const int entry : {node.weight, node.bias}) {
      if (entry != kNone) entries[entry].unset = whole.gradient[entry].unset;
    }
    actor.nodes.push_back(std::move(node));
  }
  for (const int node : whole.policy) actor.policy.push_back(moved_to[node]);
  actor.gradient = Manifest::Create(whole.parameters.type(), std::move(entries)).value();
  return actor;
}

}  // namespace

template <typename Real>
Imitator<Real>::Imitator(const JobSetup& setup, const EnvRange& range)
    : setup_(setup),
      range_(range),
      widths_(setup.task),
      units_(ActionUnitsOf(setup.task, setup.spec.normalize())),
      actor_(ActorOf(setup.graph)),
      drawn_(LessonsOfShard(setup)),
      inputs_(drawn_.size() * widths_.observation),
      policy_(drawn_.size() * actor_.policy_size()),
      slopes_(policy_.size()),
      gradient_(TensorList::Zeros(actor_.gradient)) {
  if (setup.make_teacher != nullptr) notebook_.emplace(setup, range);
}

template <typename Real>
double Imitator<Real>::EstimateMemory(const JobSetup& setup) {
  if (!setup.imitates()) return 0;
  const double shared = setup.demonstrations ? 4.0 * setup.demonstrations->observations.size() : 0;
  return setup.backend.EstimateMemory(setup.graph, {.envs = LessonsOfShard(setup)}) +
         setup.graph.gradient.bytes() + Notebook::EstimateBytes(setup) +
         shared / setup.spec.rollout().shards();
}

template <typename Real>
absl::Status Imitator<Real>::Study(int64_t steps, const Player<Real>& player,
                                   std::span<const EpisodeProgress> before) {
  if (!notebook_) return absl::OkStatus();
  if (ImitationWeight(setup_, steps) > 0) {
    return notebook_->Add(player.observations(), player.masks(), player.endings(), before,
                          player.clock());
  }
  notebook_->Close();
  return absl::OkStatus();
}

template <typename Real>
absl::Status Imitator<Real>::Correct(const Snapshot& snapshot, const Player<Real>& player,
                                     int64_t samples, RoundResult& result) {
  const double weight = ImitationWeight(setup_, snapshot.steps);
  ReportFigure("imitation/weight", {weight, 1}, result.report);
  if (weight == 0) return absl::OkStatus();
  if (network_ == nullptr) {
    const NetworkConfig config = {.envs = LessonsOfShard(setup_), .device = setup_.config.device};
    ELIGO_ASSIGN_OR_RETURN(network_, setup_.backend.MakeNetwork<Real>(actor_, config));
  }

  const auto [epoch, minibatch] = snapshot.update;
  const uint64_t update =
      uint64_t{1} * epoch * std::max(setup_.spec.ppo().minibatches(), 1) + minibatch;
  RandomStream random(range_.seed, Purpose::kLessons, range_.first,
                      (player.clock() << 24) + update);
  const size_t width = widths_.observation;
  for (size_t row = 0; row < drawn_.size(); ++row) {
    drawn_[row] = random.Bits64() % lessons().size();
    player.Normalize(std::span(lessons().observations).subspan(drawn_[row] * width, width),
                     std::span(inputs_).subspan(row * width, width));
  }
  ELIGO_RETURN_IF_ERROR(network_->SetParameters(snapshot.weights.parameters));
  ELIGO_RETURN_IF_ERROR(network_->Unroll(inputs_, {}, policy_, {}));

  const bool alone = snapshot.steps < setup_.spec.optimizer().critic_first_steps();
  const size_t size = actor_.policy_size();
  Average error;
  std::ranges::fill(slopes_, 0);
  for (size_t row = 0, at = 0; row < drawn_.size(); ++row, at += size) {
    if (lessons().moments[drawn_[row]] == Moment::kIdle) continue;
    const size_t means = at + widths_.options;
    error.Add({ChoiceSlopes(drawn_[row], &policy_[at], &slopes_[at]) +
                   AmountSlopes(drawn_[row], policy_.data() + means, alone, slopes_.data() + means),
               1.0 * widths_.action});
  }
  ReportFigure("imitation/error", error, result.report);
  ELIGO_RETURN_IF_ERROR(network_->Backward({slopes_, {}}, gradient_));

  const Real factor = weight * samples / drawn_.size();
  const Manifest& learned = setup_.graph.gradient;
  for (int entry = 0; entry < learned.entries(); ++entry) {
    const std::span<Real> values = result.gradient.MutableValues<Real>(entry);
    if (alone && (!learned[entry].critic_only || !actor_.gradient[entry].unset)) {
      std::ranges::fill(values, 0);
    }
    for (size_t i = 0; const Real term : gradient_.Values<Real>(entry))
      values[i++] += factor * term;
  }
  return absl::OkStatus();
}

// The error of a choice is 1 if its likeliest option is not the teacher's.
template <typename Real>
double Imitator<Real>::ChoiceSlopes(size_t lesson, const Real* logits, Real* slopes) const {
  const v1::JobSpec& spec = setup_.spec;
  const double smoothing = spec.has_imitation() ? spec.imitation().smoothing() : kPolicySmoothing;
  const uint8_t* mask = widths_.mask > 0 ? &lessons().masks[lesson * widths_.mask] : nullptr;
  double wrong = 0;
  for (size_t choice = lesson * widths_.choices; const int size : setup_.task.discrete().sizes()) {
    const int taught = lessons().choices[choice++];
    const auto is_legal = [&](int option) { return mask == nullptr || mask[option] != 0; };
    int likeliest = kNone;
    int legal = 0;
    for (int i = 0; i < size; ++i) {
      legal += is_legal(i) ? 1 : 0;
      if (is_legal(i) && (likeliest == kNone || logits[i] > logits[likeliest])) likeliest = i;
    }
    double total = 0;
    for (int i = 0; i < size; ++i) {
      if (is_legal(i)) total += slopes[i] = portable::Exp(logits[i] - logits[likeliest]);
    }
    for (int i = 0; i < size; ++i) {
      if (is_legal(i))
        slopes[i] = (i == taught ? 1 - smoothing : 0) + smoothing / legal - slopes[i] / total;
    }
    wrong += likeliest == taught ? 0 : 1;
    logits += size;
    slopes += size;
    if (mask != nullptr) mask += size;
  }
  return wrong;
}

// That of an amount is its distance from the teacher's, in the model's units.
template <typename Real>
double Imitator<Real>::AmountSlopes(size_t lesson, const Real* means, bool steers_noise,
                                    Real* slopes) const {
  const v1::ModelSpec& model = setup_.spec.model();
  const double log_std = model.has_log_std() ? model.log_std() : kImitationLogStd;
  double distance = 0;
  for (size_t i = 0; i < units_.size(); ++i) {
    const ActionUnits& units = units_[i];
    if (units.scale == 0) continue;
    const double taught = lessons().amounts[lesson * units_.size() + i];
    const double wanted = (taught - units.centre) / units.scale;
    slopes[i] = setup_.spec.has_sac()
                    ? std::clamp(wanted, -kMostSquashed, kMostSquashed) - std::tanh(means[i])
                    : wanted - means[i];
    distance += std::abs(slopes[i]);
    slopes[i] *= kAmountWeight;
    // The critic is to learn about the noise that the actor will go on with.
    if (steers_noise) slopes[units_.size() + i] = (log_std - means[units_.size() + i]) / 10;
  }
  return distance;
}

template class Imitator<float>;
template class Imitator<double>;

}  // namespace eligo
