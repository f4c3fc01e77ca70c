#include "worker/device/acting.h"

#include <cmath>

#include "core/base/portable_math.h"
#include "worker/device/for_each.h"

namespace eligo::torch_backend {
namespace {

template <typename Real>
ELIGO_ANYWHERE Real Normalized(const Acting<Real>& acting, float value, int64_t feature) {
  return Standardized(value, acting.mean[feature], acting.scale[feature],
                      acting.play.controls->observation_limit);
}

ELIGO_ANYWHERE int FirstLegal(const uint8_t* mask) {
  int option = 0;
  while (mask != nullptr && mask[option] == 0) ++option;
  return option;
}

// One step of one environment.
template <typename Real>
struct Sample {
  ELIGO_ANYWHERE Sample(const Acting<Real>& acting, int64_t env, int64_t step)
      : play(acting.play),
        by_step(step * play.range.count + env),
        row((env * play.steps + step) * play.policy_size),
        policy(acting.policies + row),
        exponents(acting.exponents + row),
        exponentials(acting.exponentials + row),
        means(policy + play.options),
        dimensions(play.dimensions),
        sharpness(categorical::Sharpness<Real>(play.controls->temperature)),
        random(play.range.seed, Purpose::kAction, play.range.first + env,
               play.controls->clock + step) {}

  ELIGO_ANYWHERE void Draw(int64_t env) {
    for (int choice = 0, first = 0; choice < play.choices; first += play.sizes[choice++]) {
      const int size = play.sizes[choice];
      const uint8_t* mask = play.masks ? play.masks + by_step * play.options + first : nullptr;
      categorical::Exponents(policy + first, mask, size, sharpness, exponents + first);
      for (int i = first; i < first + size; ++i) exponentials[i] = portable::Exp(exponents[i]);
      const double total = categorical::Total(exponentials + first, size);
      const int drawn = categorical::Draw(exponentials + first, size, total, random.Uniform());
      // Logits that are not finite are found only after the rollout, which must get there.
      play.chosen[by_step * play.choices + choice] = total > 0 ? drawn : FirstLegal(mask);
    }
    for (int64_t i = 0; i < dimensions; ++i) {
      const double action = gaussian::Noise::Draw(means[dimensions + i], random).Action(means[i]);
      play.amounts[env * dimensions + i] = play.units[i].ForEnvironment(action);
    }
  }

  // Returns the entropy.
  ELIGO_ANYWHERE double Gradient(Objective<Real> objective, Real* gradient) {
    double entropy = 0;
    Objective<Real> at_logits = objective;
    at_logits.scale *= sharpness;  // From the exponents to the logits.
    for (int choice = 0, first = 0; choice < play.choices; first += play.sizes[choice++]) {
      const int size = play.sizes[choice];
      const double total = categorical::Total(exponentials + first, size);
      entropy += std::log(total) -
                 categorical::Gradient(exponents + first, exponentials + first, size, total,
                                       play.chosen[by_step * play.choices + choice], at_logits,
                                       gradient + row + first);
      if (dimensions > 0) random.Uniform();  // That choice's.
    }
    Real* const at_means = gradient + row + play.options;
    for (int64_t i = 0; i < dimensions; ++i) {
      const auto noise = gaussian::Noise::Draw(means[dimensions + i], random);  // The same again.
      noise.Gradient(objective, at_means[i], at_means[dimensions + i]);
      entropy += noise.Entropy();
    }
    return entropy;
  }

  const Play& play;
  const int64_t by_step;
  const int64_t row;
  Real* const policy;
  Real* const exponents;
  Real* const exponentials;
  const Real* const means;   // And then each log σ.
  const int64_t dimensions;  // Of a continuous action.
  const Real sharpness;
  RandomStream random;
};

}  // namespace

template <typename Real>
void Acting<Real>::Observe(int step) const {
  const Acting acting = *this;
  const int64_t values = play.range.count * play.width;
  ForEach(play.cuda_stream, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t width = acting.play.width;
    acting.inputs[(i / width * acting.play.steps + step) * width + i % width] = acting.current[i] =
        Normalized(acting, acting.play.observations[step * values + i], i % width);
  });
}

template <typename Real>
void Acting<Real>::Choose(int step, const Real* policy) const {
  const Acting acting = *this;
  ForEach(play.cuda_stream, play.range.count, [=] ELIGO_ANYWHERE(int64_t env) {
    Sample<Real> sample(acting, env, step);
    const int64_t size = acting.play.policy_size;
    for (int64_t i = 0; i < size; ++i) sample.policy[i] = policy[env * size + i];
    sample.Draw(env);
  });
}

template <typename Real>
void Acting<Real>::ObserveSuccessors() const {
  const Acting acting = *this;
  const int64_t values = play.range.count * play.steps * play.width;
  ForEach(play.cuda_stream, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const Play& played = acting.play;
    const int64_t feature = i % played.width;
    const int64_t by_env = i / played.width;
    const int64_t sample = by_env % played.steps * played.range.count + by_env / played.steps;
    const float* row = played.endings[sample] == Ending::kNone
                           ? played.observations + (sample + played.range.count) * played.width
                           : played.last_observations + sample * played.width;
    acting.successors[i] = Normalized(acting, row[feature], feature);
  });
}

template <typename Real>
void Acting<Real>::Gradient(const Objective<Real>* objectives, Real* gradient,
                            double* entropies) const {
  const Acting acting = *this;
  ForEach(play.cuda_stream, play.range.count * play.steps, [=] ELIGO_ANYWHERE(int64_t i) {
    Sample<Real> sample(acting, i / acting.play.steps, i % acting.play.steps);
    entropies[i] = sample.Gradient(objectives[i], gradient);
  });
}

template <typename Real>
void Acting<Real>::ListEpisodes(const EpisodeProgress* progress, const int64_t* counts,
                                double* rows) const {
  const Acting acting = *this;
  const int64_t samples = play.range.count * play.steps;
  ForEach(play.cuda_stream, samples, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t unlisted = counts[samples - 1] - kReportedEpisodes;
    const int64_t place = counts[i] - 1 - (unlisted > 0 ? unlisted : 0);
    if (!EndsEpisode(acting.play.endings[i]) || place < 0) return;
    const int64_t step = i / acting.play.range.count;
    const int64_t env = i % acting.play.range.count;
    const EpisodeProgress& episode = progress[env * acting.play.steps + step];
    double* row = rows + 4 * place;
    row[0] = step;
    row[1] = env;
    row[2] = episode.total_reward;
    row[3] = episode.length;
  });
}

template struct Acting<float>;
template struct Acting<double>;

}  // namespace eligo::torch_backend
