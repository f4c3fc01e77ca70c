#include "worker/device/kernels/ascent.h"

#include <cmath>
#include <limits>

#include "worker/device/kernels/for_each.h"

namespace eligo::device {
namespace {

// A number as the CPU's optimiser has it, under FlushSubnormals.
template <typename Real>
struct Flushed {
  static constexpr Real kSmallest = std::numeric_limits<Real>::min();

  template <typename Other>
  constexpr explicit Flushed(Other number) : value(number) {
    if (value > -kSmallest && value < kSmallest) value *= 0;
  }

  constexpr Flushed operator+(Flushed other) const { return Flushed(value + other.value); }
  constexpr Flushed operator*(Flushed other) const { return Flushed(value * other.value); }
  constexpr Flushed operator/(Flushed other) const { return Flushed(value / other.value); }
  // NOLINTNEXTLINE(readability-identifier-naming): it stands in for std::sqrt.
  friend ELIGO_ANYWHERE Flushed sqrt(Flushed number) { return Flushed(std::sqrt(number.value)); }

  Real value;
};

// Along ShardSum's tree. As in counting in binary, two subtrees of one size become one.
template <typename Real>
ELIGO_ANYWHERE Real AddShards(const Ascent& ascent, int64_t i) {
  Real subtrees[16];
  int count = 0;
  for (int64_t shard = 0; shard < ascent.shard_count; ++shard) {
    Real sum = static_cast<const Real*>(ascent.shards[shard].gradient)[i];
    for (int64_t carry = shard; carry % 2 == 1; carry /= 2) sum += subtrees[--count];
    subtrees[count++] = sum;
  }
  Real sum = 0;
  for (const int last = count - 1; count-- > 0;) {
    sum = count == last ? subtrees[count] : sum + subtrees[count];
  }
  return sum;
}

// The additions must follow each other, but a block's loads need not.
template <typename Real>
ELIGO_ANYWHERE double SquaresOfLane(const Real* values, int64_t size, int64_t lane) {
  constexpr int kBlock = 64;
  double sum = 0;
  for (int64_t first = lane; first < size; first += int64_t{kBlock} * kNormLanes) {
    Real block[kBlock];
    for (int64_t k = 0; k < kBlock; ++k) {
      block[k] = first + k * kNormLanes < size ? values[first + k * kNormLanes] : 0;
    }
    for (const double value : block) sum += value * value;
  }
  return sum;
}

// What Learner::Learn does before it steps.
ELIGO_ANYWHERE void Judge(const Ascent& ascent) {
  Ascent::Progress& progress = *ascent.progress;
  if (ascent.adapting_figure >= 0 && !progress.next.collects()) {
    const Total figure =
        ascent.figures[progress.applied * ascent.figure_count + ascent.adapting_figure];
    progress.rate_factor = AdaptedRateFactor(progress.rate_factor, figure.sum / figure.count,
                                             ascent.adapting_min, ascent.adapting_max);
  }
  const int64_t samples =
      ascent.shard_count * ascent.sequence_steps *
      Minibatch(ascent.sequences, ascent.minibatches, progress.next.minibatch).size;
  double squares = 0;
  for (int lane = 0; lane < kNormLanes; ++lane) squares += ascent.lanes[lane];
  const double norm = ascent.norms[progress.applied] = std::sqrt(squares) / samples;
  progress.diverging = !std::isfinite(norm);
  progress.gradient_scale = GradientScale(norm, ascent.max_gradient_norm, samples);
}

// And what UpdateCursor::Advance does after.
ELIGO_ANYWHERE void Advance(const Ascent& ascent) {
  Ascent::Progress& progress = *ascent.progress;
  const bool last = ++progress.next.minibatch == ascent.minibatches;
  if (last) progress.next = {progress.next.epoch + 1, 0};
  for (int64_t shard = 0; shard < ascent.shard_count; ++shard) {
    ascent.shards[shard].controls->update = progress.next;
  }
  if (progress.diverging) progress.ended = true;
  if (progress.ended) return;
  const Total* figures = ascent.figures + progress.applied++ * ascent.figure_count;
  if (ascent.limited_figure < 0) return;
  progress.limited.sum += figures[ascent.limited_figure].sum;
  progress.limited.count += figures[ascent.limited_figure].count;
  if (!last) return;
  progress.ended = progress.limited.sum / progress.limited.count > ascent.limit;
  progress.limited = {};
}

// The step for one value. A trial only finds out whether it would diverge.
template <typename Real, typename Step>
ELIGO_ANYWHERE void StepValue(const Ascent& ascent, int64_t i, bool trial) {
  int64_t entry = 0;
  for (int64_t end = ascent.entry_count; end - entry > 1;) {
    const int64_t middle = (entry + end) / 2;
    (ascent.entries[middle].first <= i ? entry : end) = middle;
  }
  const int64_t place = i - ascent.entries[entry].first + ascent.entries[entry].first_parameter;
  Real* const firsts = static_cast<Real*>(ascent.first_moment);
  Real* const seconds = static_cast<Real*>(ascent.second_moment);
  Flushed<Real> first(Step::kMoments > 1 ? firsts[i] : 0);
  Flushed<Real> second(Step::kMoments > 0 ? seconds[i] : 0);
  Flushed<Real> value(static_cast<const Real*>(ascent.shards[0].parameters)[place]);
  const Flushed<Real> scale(ascent.progress->gradient_scale);
  const Flushed<Real> gradient(static_cast<const Real*>(ascent.gradient)[i]);
  static_cast<const Step*>(ascent.steps)[entry](scale * gradient, first, second, value);
  if (trial) {
    if (!std::isfinite(value.value)) ascent.progress->diverging = true;
    return;
  }
  if (Step::kMoments > 1) firsts[i] = first.value;
  if (Step::kMoments > 0) seconds[i] = second.value;
  for (int64_t shard = 0; shard < ascent.shard_count; ++shard) {
    static_cast<Real*>(ascent.shards[shard].parameters)[place] = value.value;
  }
}

template <typename Real, typename Step>
void StepAll(Operations& device, const Ascent& ascent) {
  static_assert(sizeof(Step) <= sizeof(AdamStep<double>));
  const Ascent::Progress* const progress = ascent.progress;
  ForEach(device, ascent.entry_count, [=] ELIGO_ANYWHERE(int64_t i) {
    const Ascent::Entry& entry = ascent.entries[i];
    const double rate =
        entry.critic_only ? progress->critic_learning_rate : progress->learning_rate;
    static_cast<Step*>(ascent.steps)[i] =
        Step(ascent.constants, progress->rate_factor * rate, entry.steps + progress->applied + 1);
  });
  for (const bool trial : {true, false}) {
    ForEach(device, ascent.size, [=] ELIGO_ANYWHERE(int64_t i) {
      if (progress->ended || (!trial && progress->diverging)) return;
      StepValue<Real, Step>(ascent, i, trial);
    });
  }
}

template <typename Real>
void AscendIn(Operations& device, const Ascent& ascent) {
  const Ascent::Progress* const progress = ascent.progress;
  Real* const gradient = static_cast<Real*>(ascent.gradient);
  ForEach(device, ascent.size + ascent.figure_count, [=] ELIGO_ANYWHERE(int64_t i) {
    if (progress->ended) return;
    if (i < ascent.size) {
      gradient[i] = AddShards<Real>(ascent, i);
      return;
    }
    const int64_t slot = i - ascent.size;
    Total total = {};
    for (int64_t shard = 0; shard < ascent.shard_count; ++shard) {
      total.sum += ascent.shards[shard].figures[slot].sum;
      total.count += ascent.shards[shard].figures[slot].count;
    }
    ascent.figures[progress->applied * ascent.figure_count + slot] = total;
  });
  ForEach(device, kNormLanes, [=] ELIGO_ANYWHERE(int64_t lane) {
    if (!progress->ended) ascent.lanes[lane] = SquaresOfLane(gradient, ascent.size, lane);
  });
  ForEach(device, 1, [=] ELIGO_ANYWHERE(int64_t) {
    if (!progress->ended) Judge(ascent);
  });
  using Number = Flushed<Real>;
  if (ascent.moments == 0) StepAll<Real, SgdStep<Number>>(device, ascent);
  if (ascent.moments == 1) StepAll<Real, RmsPropStep<Number>>(device, ascent);
  if (ascent.moments == 2) StepAll<Real, AdamStep<Number>>(device, ascent);
  ForEach(device, 1, [=] ELIGO_ANYWHERE(int64_t) { Advance(ascent); });
}

}  // namespace

void Ascend(Operations& device, const Ascent& ascent) {
  ascent.wide ? AscendIn<double>(device, ascent) : AscendIn<float>(device, ascent);
}

}  // namespace eligo::device
