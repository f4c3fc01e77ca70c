// The two contractions of docs/algorithm.md, fused so that a carried trace crosses the caches once.
#if defined(ELIGO_SIMD_TRACES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_TRACES_INL_H_
#undef ELIGO_SIMD_TRACES_INL_H_
#else
#define ELIGO_SIMD_TRACES_INL_H_
#endif

#include <algorithm>
#include <array>

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// Outer products are added a group of rows at a time, few enough to stay in the L1 cache: first
// their right factors are packed as one panel, then each tile of the result passes over them.
inline constexpr Index kGroupFloats = 4096;
inline constexpr int kGroupSegments = 8;

// Rows of a group that go into one environment's trace.
struct Segment {
  Index begin;  // In the group.
  Index count;
  float* trace;
  float take;  // The trace's weight in the gradient, before these rows.
  float keep;  // Its weight in itself.
  // If the rows are positions of one sample, that sample's weights.
  float gradient_weight;
  float carry_weight;
  // Steps of a prefetch that crosses one float in the segment's rows, as a 16-bit fraction.
  Index pace;
};

struct Group {
  Index begin = 0;
  Index end = 0;
  int segment_count = 0;
  std::array<Segment, kGroupSegments> segments;
};

inline Segment MakeSegment(const Sums& sums, Index positions, Index group_begin, Index begin,
                           Index end) {
  const Index env = begin / (sums.steps * positions);
  const Index sample = begin / positions;
  const bool carried_in = sums.first_use && begin == env * sums.steps * positions;
  Segment segment = {.trace = sums.traces + env * sums.trace_stride,
                     .take = carried_in ? sums.gradient_weight[sample] : 0,
                     .keep = carried_in ? sums.carry_weight[sample] : 1,
                     .gradient_weight = sums.gradient_weight[sample],
                     .carry_weight = sums.carry_weight[sample]};
  // Steps of an episode that has ended add nothing to the trace.
  while (positions == 1 && begin < end && sums.carry_weight[begin] == 0) ++begin;
  segment.begin = begin - group_begin;
  segment.count = end - begin;
  segment.pace = 65536 / std::max<int>(segment.count, 1);
  return segment;
}

// Moves on to the next rows. A segment is an environment, or a sample if that has many positions,
// and is cut only if it does not fit a group by itself.
inline void NextGroup(const Sums& sums, Index positions, Index capacity, Group& group) {
  const Index rows = sums.envs * sums.steps * positions;
  group.begin = group.end;
  group.segment_count = 0;
  if (sums.traces == nullptr) {
    group.end = std::min(rows, group.begin + capacity);
    return;
  }
  const Index run = positions > 1 ? positions : sums.steps;
  Index end = (group.begin / run + 1) * run;
  end = std::min(end, group.begin + capacity);
  do {
    group.segments[group.segment_count++] =
        MakeSegment(sums, positions, group.begin, group.end, end);
    group.end = end;
    end += run;
  } while (end <= rows && end - group.begin <= capacity && group.segment_count < kGroupSegments);
}

// One panel of the gradient and of the traces, for one group.
struct PanelSums {
  const OuterProducts& terms;
  const Sums& sums;
  const Group& group;
  Index first;
  float* for_gradient;  // The packed right factors.
  float* for_traces;

  template <int kVectors>
  void Panel() const {
    const Index width = terms.shape.width(first);
    const bool weighted = sums.traces != nullptr && terms.positions == 1;
    const float* const right = terms.right + first;
    float* gradient_row = for_gradient;
    float* trace_row = for_traces;
    for (Index row = group.begin, end = group.end; row < end; ++row) {
      const float* const from = right + terms.right_rows[row];
      const Vector gradient_weight = Splat(weighted ? sums.gradient_weight[row] : 1);
      const Vector carry_weight = Splat(weighted ? sums.carry_weight[row] : 0);
      ELIGO_UNROLLED for (Index j = 0; j < kVectors * kLanes; j += kLanes) {
        const Vector value = Load(from + j, j + kLanes < kVectors * kLanes ? kLanes : width - j);
        Store(hn::Mul(gradient_weight, value), gradient_row + j);
        if (weighted) Store(hn::Mul(carry_weight, value), trace_row + j);
      }
      gradient_row += kVectors * kLanes;
      trace_row += kVectors * kLanes;
    }
    ForEachTile<kVectors>(terms.shape.rows, *this);
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Run(Index row) const {
    if (sums.traces != nullptr && terms.positions > 1) {
      AddSamples<Tile<kRows, kVectors>, kRows, kVectors>(row);
    } else {
      AddRows<Tile<kRows, kVectors>>(row);
    }
  }

  HWY_INLINE Scattered Left(Index row, Index begin) const {
    return {terms.left.data, terms.left.rows + row, terms.left.columns + group.begin + begin};
  }

  // One product over the group for the gradient, which also takes in the traces' tiles. Then one
  // for each trace while its tile is still in the L1 cache, fetching its next tile meanwhile.
  template <typename Tile>
  HWY_NOINLINE void AddRows(Index row) const {
    const Index offset = terms.shape.start(first) + row * Tile::kWidth;
    const Segment* const end = group.segments.data() + group.segment_count;
    Tile gradient;
    gradient.AddProduct(Left(row, 0), for_gradient, group.end - group.begin);
    for (const Segment* segment = group.segments.data(); segment != end; ++segment) {
      gradient.AddScaled(segment->take, segment->trace + offset);
    }
    gradient.AddTo(1, sums.gradient + offset);

    constexpr Index kSpan = Tile::kSize > 128 ? Tile::kSize / 2 : Tile::kSize;
    for (const Segment* segment = group.segments.data(); segment != end; ++segment) {
      float* const trace = segment->trace + offset;
      Tile term;
      term.template AddProduct<true>(Left(row, segment->begin),
                                     for_traces + segment->begin * Tile::kWidth, segment->count,
                                     {trace + Tile::kSize, kSpan * segment->pace >> 16});
      term.AddTo(segment->keep, trace);
    }
  }

  // All positions of a sample have the same weights, so one product serves both sums.
  template <typename Tile, int kRows, int kVectors>
  HWY_NOINLINE void AddSamples(Index row) const {
    const Index offset = terms.shape.start(first) + row * Tile::kWidth;
    float* const gradient = sums.gradient + offset;
    for (int index = 0; index < group.segment_count; ++index) {
      const Segment segment = group.segments[index];
      float* const trace = segment.trace + offset;
      Tile term;
      term.AddProduct(Left(row, segment.begin), for_gradient + segment.begin * Tile::kWidth,
                      segment.count);
      ELIGO_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
        const Vector value = term.at(i / kVectors, i % kVectors);
        const Vector carried = Load(trace + i * kLanes);
        const Vector sum = hn::MulAdd(Splat(segment.take), carried, Load(gradient + i * kLanes));
        Store(hn::MulAdd(Splat(segment.gradient_weight), value, sum), gradient + i * kLanes);
        Store(hn::MulAdd(Splat(segment.carry_weight), value, hn::Mul(Splat(segment.keep), carried)),
              trace + i * kLanes);
      }
    }
  }
};

inline void AddOuterProducts(const OuterProducts& terms, const Sums& sums) {
  HWY_ALIGN float packed[2][kGroupFloats];
  const Index capacity = kGroupFloats / terms.shape.stride(0);
  const Index rows = sums.envs * sums.steps * terms.positions;
  Group group;
  while (group.end < rows) {
    NextGroup(sums, terms.positions, capacity, group);
    for (Index first = 0; first < terms.shape.columns; first += kPanelWidth) {
      WithVectors(terms.shape.stride(first),
                  PanelSums{terms, sums, group, first, packed[0], packed[1]});
    }
  }
}

// A panel's width of AddVectors.
struct VectorSums {
  In terms;
  const Sums& sums;
  Index first;

  template <int kVectors>
  void Panel() const {
    const float* term = terms.data + first;
    for (Index env = 0; env < sums.envs; ++env) {
      Tile<1, kVectors> gradient;
      if (sums.traces == nullptr) {
        for (Index step = 0; step < sums.steps; ++step, term += terms.stride) {
          gradient.AddScaled(1, term);
        }
      } else {
        const float* const gradient_weight = sums.gradient_weight + env * sums.steps;
        const float* const carry_weight = sums.carry_weight + env * sums.steps;
        float* const trace = sums.traces + env * sums.trace_stride + first;
        Tile<1, kVectors> carried;
        for (Index step = 0; step < sums.steps; ++step, term += terms.stride) {
          gradient.AddScaled(gradient_weight[step], term);
          carried.AddScaled(carry_weight[step], term);
        }
        if (sums.first_use) gradient.AddScaled(gradient_weight[0], trace);
        carried.AddTo(sums.first_use ? carry_weight[0] : 1, trace);
      }
      gradient.AddTo(1, sums.gradient + first);
    }
  }
};

inline void AddVectors(In terms, Index size, const Sums& sums) {
  for (Index first = 0; first < size; first += kPanelWidth) {
    WithVectors(RoundUp(size - first, kLanes), VectorSums{terms, sums, first});
  }
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
