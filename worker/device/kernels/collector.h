#pragma once

#include <cstdint>

#include "core/tensor/strays.h"
#include "worker/device/kernels/for_each.h"
#include "worker/device/kernels/policies.h"
#include "worker/device/kernels/rollout.h"

namespace eligo::device {

// What a rollout showed. Each list is by sample.
template <typename Real>
struct Played : Rollout {
  constexpr bool IsIdle(int64_t sample) const { return endings[sample] == Ending::kIdle; }
  // Null if the task has no masks.
  constexpr const uint8_t* MaskOf(int64_t sample) const {
    return masks == nullptr ? nullptr : masks + sample * space.options;
  }
  constexpr Real Sharpness() const {
    return categorical::Sharpness<Real>(controls->settings.temperature);
  }

  Policies<Real> policies;  // That the actions were drawn from.
  double* amounts;          // [samples, dimensions], in the model's units and before clipping
  double* rewards;
  Ending* endings;
  EpisodeProgress* progress;  // Its episode, up to and with that step.
  double* intensities;
  // From Criticize.
  Real* values;
  Real* td_errors;
};

// The network's batch. Each list is [sequences, steps, ...].
template <typename Real>
struct Batch {
  int64_t* samples;  // Negative in the rows that a smaller minibatch leaves over.
  Real* inputs;
  Real* first_states;  // [sequences, state size]
  bool* ended;
  Real* policy;
  Real* values;
  Real* later_states;
  Real* at_policy;  // Room for the gradient at each head's output.
  Real* at_values;
};

// The observations whose values a rollout bootstraps from, in layers of one for each environment.
// Layer 0 has the current ones, and layer n the last one of an environment's nth episode that was
// cut off. The critic values whole layers, so that its batches have one size whatever happens.
template <typename Real>
struct Bootstraps {
  int32_t* counts;      // [envs]
  int32_t* layers;      // By sample, where it was cut off.
  float* observations;  // [layers - 1, envs, width]
  Real* states;         // [layers, envs, state size]
  Real* values;         // [layers, envs]
};

// What eligo::Collector does on the CPU, with the same random streams, for every algorithm.
template <typename Real>
class Collector final : public Steps {
 public:
  // The device and the network must outlive it.
  Collector(Operations& device, Network& network, const Rollout& rollout);

  void Begin() override;
  void Act() override;
  void Take() override;
  void End() override;

  // Fills the values and the TD errors from the present parameters. With `keep_pass`, the network
  // is then within a pass over the last minibatch, of the sequences in their own order.
  void Criticize(bool keep_pass);

  // Fills the batch with the update's minibatch of the sequences in that order, and begins a pass
  // over it. That gives the batch's policy and values.
  void Unroll(const int64_t* order);

  // Writes the means of `term(sample, column)` and then its variances, without the idle steps.
  template <typename Term>
  void Measure(int64_t columns, Term term, double* moments) const {
    Sum(device_, played_.samples(), columns, Deviation<Term>{played_.endings, term, nullptr},
        Mean{played_.summary, moments, 0});
    Sum(device_, played_.samples(), columns, Deviation<Term>{played_.endings, term, moments},
        Mean{played_.summary, moments + columns, 1});
  }

  const Played<Real>& played() const { return played_; }
  const Batch<Real>& batch() const { return batch_; }

  // These two are Measure's, and public for CUDA.
  template <typename Term>
  struct Deviation {
    ELIGO_ANYWHERE double operator()(int64_t sample, int64_t column) const {
      if (endings[sample] == Ending::kIdle) return 0;
      const double value = term(sample, column);
      return means == nullptr ? value : (value - means[column]) * (value - means[column]);
    }

    const Ending* endings;
    Term term;
    const double* means;  // Null while they are being measured.
  };
  struct Mean {
    constexpr void operator()(int64_t column, double sum) const {
      means[column] = summary->played_steps > 0 ? sum / summary->played_steps : of_nothing;
    }

    const Summary* summary;
    double* means;
    double of_nothing;
  };

 private:
  Operations& device_;
  Network& network_;
  Played<Real> played_;
  Batch<Real> batch_;
  Bootstraps<Real> bootstraps_;
  Real* first_states_;       // [envs, state size]: those that the rollout's first step met
  Real* inputs_;             // [envs, width]
  Real* policy_;             // [envs, policy size]
  int64_t* episode_counts_;  // For each run of samples.
  // Each [width], or null if strays count.
  Fence* fences_ = nullptr;
  double* kept_ = nullptr;
};

}  // namespace eligo::device
