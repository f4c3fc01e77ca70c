// The distributions are those of worker/learn/distribution.cc, a sample at a time, and draw from
// the same random streams.
#include <cmath>
#include <numbers>

#include "worker/backends/torch/rollout/for_each.h"
#include "worker/backends/torch/rollout/kernels.h"

namespace eligo::torch_backend {
namespace {

// NaN stays NaN, so that it is found.
constexpr double Limited(double value, double limit) {
  return value < -limit ? -limit : value > limit ? limit : value;
}

template <typename Real>
ELIGO_ANYWHERE Real Normalized(const Lesson<Real>& lesson, float value, int64_t feature) {
  return Limited((value - lesson.mean[feature]) * lesson.scale[feature],
                 lesson.play.controls->observation_limit);
}

// One choice among `size` options.
template <typename Real>
class Softmax {
 public:
  ELIGO_ANYWHERE Softmax(const Real* logits, const uint8_t* mask, int size, Real sharpness)
      : logits_(logits), mask_(mask), size_(size), sharpness_(sharpness) {
    for (int i = 0; i < size; ++i) {
      if (Legal(i) && logits[i] > largest_) largest_ = logits[i];
    }
    for (int i = 0; i < size; ++i) total_ += Weight(i);
  }

  // Always a legal option, whatever the logits.
  ELIGO_ANYWHERE int Draw(double uniform) const {
    int taken = -1;
    double before = 0;
    for (int i = 0; i < size_; ++i) {
      if (Legal(i) && (taken < 0 || before <= uniform * total_)) taken = i;
      before += Weight(i);
    }
    return taken;
  }

  // Writes the gradient of scale·(log π(taken) + entropy_weight·H) at the logits, and returns H.
  ELIGO_ANYWHERE double Seed(int taken, Real scale, Real entropy_weight, Real* seeds) const {
    const Real share = 1 / total_;
    Real mean = 0;
    for (int i = 0; i < size_; ++i) mean += Weight(i) * Exponent(i) * share;
    // The seeds add up to 0. Using that for the option taken keeps 1 − p accurate as p nears 1.
    Real others = 0;
    for (int i = 0; i < size_; ++i) {
      if (i == taken) continue;
      others += seeds[i] =
          -scale * sharpness_ * Weight(i) * share * (1 + entropy_weight * (Exponent(i) - mean));
    }
    seeds[taken] = -others;
    return std::log(total_) - mean;
  }

 private:
  ELIGO_ANYWHERE bool Legal(int i) const { return mask_ == nullptr || mask_[i] != 0; }
  // The floor's exponential is exactly 0, and so is its product with that.
  ELIGO_ANYWHERE Real Exponent(int i) const {
    const Real x = (logits_[i] - largest_) * sharpness_;
    return Legal(i) && x > Real{-1e4} ? x : Real{-1e4};
  }
  ELIGO_ANYWHERE Real Weight(int i) const { return std::exp(Exponent(i)); }

  const Real* logits_;
  const uint8_t* mask_;
  int size_;
  Real sharpness_;
  Real largest_ = -HUGE_VALF;
  double total_ = 0;
};

// One step of one environment.
template <typename Real>
struct Sample {
  ELIGO_ANYWHERE Sample(const Lesson<Real>& whole, int64_t env, int64_t step)
      : lesson(whole),
        play(whole.play),
        by_step(step * play.range.count + env),
        by_env(env * play.steps + step),
        policy(whole.policies + by_env * play.policy_size),
        random(play.range.seed, Purpose::kAction, play.range.first + env,
               play.controls->clock + step) {}

  ELIGO_ANYWHERE Softmax<Real> ChoiceAt(int64_t first, int size) const {
    return {policy + first, play.masks ? play.masks + by_step * play.policy_size + first : nullptr,
            size, static_cast<Real>(play.controls->sharpness)};
  }

  ELIGO_ANYWHERE void Draw(float* amounts) {
    for (int choice = 0, first = 0; choice < play.choices; first += play.sizes[choice++]) {
      play.chosen[by_step * play.choices + choice] =
          ChoiceAt(first, play.sizes[choice]).Draw(random.Uniform());
    }
    const int64_t size = play.choices > 0 ? 0 : play.policy_size / 2;
    for (int64_t i = 0; i < size; ++i) {
      const double action = policy[i] + std::exp(double{policy[size + i]}) * random.Normal();
      amounts[i] = std::fmax(double{play.low[i]}, std::fmin(double{play.high[i]}, action));
    }
  }

  ELIGO_ANYWHERE void Seed() {
    const Real error = lesson.td_errors[by_env];
    const Real weight = play.controls->entropy_weight * ((error > 0) - (error < 0));
    const Real intensity = lesson.intensities[by_env];
    Real* seeds = lesson.seeds + by_env * play.policy_size;
    double entropy = 0;
    for (int choice = 0, first = 0; choice < play.choices; first += play.sizes[choice++]) {
      entropy +=
          ChoiceAt(first, play.sizes[choice])
              .Seed(play.chosen[by_step * play.choices + choice], intensity, weight, seeds + first);
    }
    const int64_t size = play.choices > 0 ? 0 : play.policy_size / 2;
    for (int64_t i = 0; i < size; ++i) {
      const double noise = random.Normal();
      const double log_deviation = policy[size + i];
      seeds[i] = intensity * noise / std::exp(log_deviation);
      seeds[size + i] = intensity * (noise * noise - 1 + weight);
      entropy += log_deviation + std::log(2 * std::numbers::pi * std::numbers::e) / 2;
    }
    lesson.entropies[by_env] = entropy;
  }

  const Lesson<Real>& lesson;
  const Play& play;
  const int64_t by_step;
  const int64_t by_env;
  Real* const policy;
  RandomStream random;
};

// Follows one environment's episodes forward for the TD errors, and back for the traces' weights.
template <typename Real>
ELIGO_ANYWHERE void AssessEnvironment(const Lesson<Real>& lesson, int64_t env, const Real* values,
                                      const Real* successor_values) {
  const Play& play = lesson.play;
  EpisodeProgress episode = lesson.episodes[env];
  for (int64_t step = 0; step < play.steps; ++step) {
    const int64_t i = env * play.steps + step;
    const double reward = play.rewards[step * play.range.count + env];
    const Ending ending = play.endings[step * play.range.count + env];
    const double next = ending == Ending::kTerminated ? 0 : successor_values[i];
    lesson.td_errors[i] =
        Limited(reward * play.controls->reward_scale, play.controls->reward_limit) +
        lesson.gamma * next - values[i];
    lesson.intensities[i] = episode.Add(reward, lesson.gamma, lesson.intensity_decay);
    lesson.progress[i] = episode;
    if (ending != Ending::kNone) episode = {};
  }
  lesson.episodes[env] = episode;

  for (int head = 0; head < 2; ++head) {
    const auto& weights = head == 0 ? lesson.actor : lesson.critic;
    Real gradient = 0;
    Real carry = 1;
    for (int64_t step = play.steps; step-- > 0;) {
      const int64_t i = env * play.steps + step;
      const Real rho =
          play.endings[step * play.range.count + env] == Ending::kNone ? weights.decay : 0;
      weights.gradient[i] = gradient = lesson.td_errors[i] + rho * gradient;
      weights.carry[i] = carry = rho * carry;
    }
  }
}

}  // namespace

template <typename Real>
void Lesson<Real>::Observe(int step) const {
  const Lesson lesson = *this;
  const int64_t values = play.range.count * play.width;
  ForEach(play.cuda_stream, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t width = lesson.play.width;
    lesson.inputs[(i / width * lesson.play.steps + step) * width + i % width] = lesson.current[i] =
        Normalized(lesson, lesson.play.observations[step * values + i], i % width);
  });
}

template <typename Real>
void Lesson<Real>::Choose(int step, const Real* policy) const {
  const Lesson lesson = *this;
  ForEach(play.cuda_stream, play.range.count, [=] ELIGO_ANYWHERE(int64_t env) {
    Sample<Real> sample(lesson, env, step);
    const int64_t size = lesson.play.policy_size;
    for (int64_t i = 0; i < size; ++i) sample.policy[i] = policy[env * size + i];
    sample.Draw(lesson.play.choices > 0 ? nullptr : lesson.play.amounts + env * (size / 2));
  });
}

template <typename Real>
void Lesson<Real>::ObserveSuccessors() const {
  const Lesson lesson = *this;
  const int64_t values = play.range.count * play.steps * play.width;
  ForEach(play.cuda_stream, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const Play& played = lesson.play;
    const int64_t feature = i % played.width;
    const int64_t by_env = i / played.width;
    const int64_t sample = by_env % played.steps * played.range.count + by_env / played.steps;
    const float* row = played.endings[sample] == Ending::kNone
                           ? played.observations + (sample + played.range.count) * played.width
                           : played.last_observations + sample * played.width;
    lesson.successors[i] = Normalized(lesson, row[feature], feature);
  });
}

template <typename Real>
void Lesson<Real>::Assess(const Real* values, const Real* successor_values) const {
  const Lesson lesson = *this;
  ForEach(play.cuda_stream, play.range.count, [=] ELIGO_ANYWHERE(int64_t env) {
    AssessEnvironment(lesson, env, values, successor_values);
  });
  ForEach(play.cuda_stream, play.range.count * play.steps, [=] ELIGO_ANYWHERE(int64_t i) {
    Sample<Real>(lesson, i / lesson.play.steps, i % lesson.play.steps).Seed();
  });
}

template <typename Real>
void Lesson<Real>::ListEpisodes(const int64_t* counts, double* rows) const {
  const Lesson lesson = *this;
  const int64_t samples = play.range.count * play.steps;
  ForEach(play.cuda_stream, samples, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t unlisted = counts[samples - 1] - kReportedEpisodes;
    const int64_t place = counts[i] - 1 - (unlisted > 0 ? unlisted : 0);
    if (lesson.play.endings[i] == Ending::kNone || place < 0) return;
    const int64_t step = i / lesson.play.range.count;
    const int64_t env = i % lesson.play.range.count;
    const EpisodeProgress& episode = lesson.progress[env * lesson.play.steps + step];
    double* row = rows + 4 * place;
    row[0] = step;
    row[1] = env;
    row[2] = episode.total_reward;
    row[3] = episode.length;
  });
}

template struct Lesson<float>;
template struct Lesson<double>;

}  // namespace eligo::torch_backend
