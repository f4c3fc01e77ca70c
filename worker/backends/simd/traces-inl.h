// The two contractions of docs/algorithm.md, fused so that a carried trace crosses the caches once.
#if defined(ELIGO_SIMD_TRACES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_TRACES_INL_H_
#undef ELIGO_SIMD_TRACES_INL_H_
#else
#define ELIGO_SIMD_TRACES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <span>

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// Outer products are added a group of rows at a time: their right factors are packed as one panel,
// and each tile of the result passes over them. Two such panels take half of a small L1 cache.
inline constexpr Index kGroupFloats = 2048;
inline constexpr int kGroupSegments = 4;

// Rows of a group that go into one environment's trace.
struct Segment {
  Index begin;  // In the group.
  Index live;   // The rows before this belong to episodes that have ended, and leave no trace.
  Index end;
  float* trace;
  float take;  // The trace's coefficient in the gradient, before these rows.
  float keep;  // Its coefficient in itself.
  // If the rows are positions of one sample, that sample's coefficients.
  float gradient_coefficient;
  float carry_coefficient;
  // 2^16 over the number of rows, and of live ones: it spreads a prefetch over a product.
  int pace;
  int live_pace;
};

// Walks through the rows. A segment is an environment, or a sample if that has many positions, and
// is cut only if it does not fit a group by itself. Without traces there are no segments.
class Group {
 public:
  Group(const Sums& sums, Index positions, Index capacity)
      : sums_(sums), positions_(positions), capacity_(capacity) {}

  // Moves on, unless there are no more rows.
  bool Next() {
    const Index rows = sums_.envs * sums_.steps * positions_;
    begin_ += size_;
    size_ = sums_.traces == nullptr ? std::min(capacity_, rows - begin_) : 0;
    segment_count_ = 0;
    while (begin_ + size_ < rows && sums_.traces != nullptr && segment_count_ < kGroupSegments) {
      const Index rest = positions_ > 1 ? positions_ - position_ : sums_.steps - step_;
      if (size_ > 0 && size_ + rest > capacity_) break;
      AddSegment(std::min(rest, capacity_));
    }
    return size_ > 0;
  }

  Index begin() const { return begin_; }
  Index size() const { return size_; }
  std::span<const Segment> segments() const { return {segments_.data(), segment_count_}; }

 private:
  static int Pace(Index rows) { return static_cast<int>(0x1p16F / std::max<float>(rows, 1)); }

  void AddSegment(Index rows) {
    const float* const gradient_coefficient =
        sums_.gradient_coefficient + env_ * sums_.steps + step_;
    const float* const carry_coefficient = sums_.carry_coefficient + env_ * sums_.steps + step_;
    const bool carried_in = sums_.first_use && step_ == 0 && position_ == 0;
    Index dead = 0;
    while (positions_ == 1 && dead < rows && carry_coefficient[dead] == 0) ++dead;
    segments_[segment_count_++] = {.begin = size_,
                                   .live = size_ + dead,
                                   .end = size_ + rows,
                                   .trace = sums_.traces + env_ * sums_.trace_stride,
                                   .take = carried_in ? sums_.take[env_ * sums_.steps] : 0,
                                   .keep = carried_in ? sums_.keep[env_ * sums_.steps] : 1,
                                   .gradient_coefficient = *gradient_coefficient,
                                   .carry_coefficient = *carry_coefficient,
                                   .pace = Pace(rows),
                                   .live_pace = Pace(rows - dead)};
    size_ += rows;
    if (positions_ == 1) {
      step_ += rows;
    } else if (position_ += rows; position_ == positions_) {
      position_ = 0;
      ++step_;
    }
    if (step_ == sums_.steps) {
      step_ = 0;
      ++env_;
    }
  }

  const Sums& sums_;
  Index positions_;
  Index capacity_;
  Index begin_ = 0;
  Index size_ = 0;
  Index env_ = 0;  // Of the next row.
  Index step_ = 0;
  Index position_ = 0;
  size_t segment_count_ = 0;
  std::array<Segment, kGroupSegments> segments_;
};

// One panel of the gradient and of the traces, for one group.
struct PanelSums {
  const OuterProducts& terms;
  const Sums& sums;
  const Group& group;
  Index first;
  float* for_gradient;  // The packed right factors.
  float* for_traces;

  // How many columns the panel's last vector has.
  Index Tail(int vectors) const { return terms.shape.width(first) - (vectors - 1) * kLanes; }
  bool Whole(int vectors) const { return Tail(vectors) == kLanes; }

  template <int kVectors>
  void Panel() const {
    if (sums.traces != nullptr && terms.positions == 1) {
      // Twice, so that the usual case has no test in its loop.
      Whole(kVectors) ? Pack<kVectors, true>(kLanes) : Pack<kVectors, true>(Tail(kVectors));
    } else {
      Pack<kVectors, false>(Tail(kVectors));
    }
    ForEachTile<kVectors>(terms.shape.rows, *this);
  }

  template <int kVectors, bool kScaled>
  HWY_INLINE void Pack(Index tail) const {
    constexpr Index kWidth = kVectors * kLanes;
    // A vector store may alias anything, so what the loop reads is copied first.
    const float* const right = terms.right + first;
    const Index* const rows = terms.right_rows;
    const float* const gradient_coefficient = sums.gradient_coefficient;
    const float* const carry_coefficient = sums.carry_coefficient;
    float* gradient_row = for_gradient;
    float* trace_row = for_traces;
    for (Index row = group.begin(), end = row + group.size(); row < end; ++row) {
      const float* const from = right + rows[row];
      Vector values[kVectors];
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        values[j] = Load(from + j * kLanes, j + 1 < kVectors ? kLanes : tail);
      }
      const Vector gradient_factor = Splat(kScaled ? gradient_coefficient[row] : 1);
      const Vector carry_factor = Splat(kScaled ? carry_coefficient[row] : 0);
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        Store(hn::Mul(gradient_factor, values[j]), gradient_row + j * kLanes);
        if (kScaled) Store(hn::Mul(carry_factor, values[j]), trace_row + j * kLanes);
      }
      gradient_row += kWidth;
      trace_row += kWidth;
    }
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE void Run(Index row) const {
    const Index offset = terms.shape.start(first) + row * kVectors * kLanes;
    const LeftRows<kRows> left(terms.left, row);
    if (sums.traces != nullptr && terms.positions > 1) {
      AddSamples<kRows, kVectors>(left, offset);
    } else {
      AddRows<kRows, kVectors>(left, offset);
    }
  }

  // One product over the group for the gradient, which also takes in the traces' tiles, then one
  // for each trace while its tile is in the L1 cache. Each fetches half of the trace's next tile.
  template <int kRows, int kVectors>
  HWY_INLINE void AddRows(const LeftRows<kRows>& left, Index offset) const {
    constexpr Index kHalf = Tile<kRows, kVectors>::kSize / 2;
    const Index* const columns = terms.left.columns + group.begin();
    Tile<kRows, kVectors> gradient;
    if (group.segments().empty()) gradient.AddProduct(left, columns, for_gradient, 0, group.size());
    for (const Segment& segment : group.segments()) {
      const float* const trace = segment.trace + offset;
      gradient.AddProduct(left, columns, for_gradient, segment.begin, segment.end,
                          Prefetch{trace + 2 * kHalf, kHalf * segment.pace >> 16});
      gradient.AddScaled(segment.take, trace);
    }
    gradient.AddTo(1, sums.gradient + offset);

    for (const Segment& segment : group.segments()) {
      float* const trace = segment.trace + offset;
      Tile<kRows, kVectors> term;
      term.AddProduct(left, columns, for_traces, segment.live, segment.end,
                      Prefetch{trace + 3 * kHalf, kHalf * segment.live_pace >> 16});
      term.AddTo(segment.keep, trace);
    }
  }

  // All positions of a sample have the same coefficients, so one product serves both sums.
  template <int kRows, int kVectors>
  HWY_INLINE void AddSamples(const LeftRows<kRows>& left, Index offset) const {
    const Index* const columns = terms.left.columns + group.begin();
    float* const gradient = sums.gradient + offset;
    for (const Segment& segment : group.segments()) {
      Tile<kRows, kVectors> term;
      term.AddProduct(left, columns, for_gradient, segment.begin, segment.end);
      float* const trace = segment.trace + offset;
      const Vector take = Splat(segment.take);
      const Vector keep = Splat(segment.keep);
      const Vector gradient_coefficient = Splat(segment.gradient_coefficient);
      const Vector carry_coefficient = Splat(segment.carry_coefficient);
      ELIGO_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
        const Vector value = term.at(i / kVectors, i % kVectors);
        const Vector carried = Load(trace + i * kLanes);
        const Vector sum = hn::MulAdd(take, carried, Load(gradient + i * kLanes));
        Store(hn::MulAdd(gradient_coefficient, value, sum), gradient + i * kLanes);
        Store(hn::MulAdd(carry_coefficient, value, hn::Mul(keep, carried)), trace + i * kLanes);
      }
    }
  }
};

// A block of full panels of the gradient, for one group and no traces. With nothing to scale or to
// pad, right factors that are evenly spaced are read where they lie.
struct BlockSums {
  const OuterProducts& terms;
  float* gradient;
  const Group& group;
  Index first;
  Index end;

  template <int kRows, int kVectors>
  HWY_NOINLINE void Run(Index row) const {
    const LeftRows<kRows> left(terms.left, row);
    // A tile of few rows takes several panels, to have enough sums under way.
    constexpr int kPanels = (4 + kRows - 1) / kRows;
    const Index rest = AddTiles<kRows, kPanels>(left, row, first);
    if constexpr (kPanels > 1) AddTiles<kRows, 1>(left, row, rest);
  }

  // From `column` on, as far as such tiles fit. Returns where that is.
  template <int kRows, int kPanels>
  HWY_INLINE Index AddTiles(const LeftRows<kRows>& left, Index row, Index column) const {
    const Index* const columns = terms.left.columns + group.begin();
    const float* const right = terms.right + terms.right_rows[group.begin()];
    const Index stride = terms.right_stride;
    const Index count = group.size();
    const Index panel_size = terms.shape.start(kPanelWidth);
    float* panel = gradient + terms.shape.start(column) + row * kPanelWidth;
    for (const Index last = end - kPanels * kPanelWidth; column <= last;
         column += kPanels * kPanelWidth) {
      Tile<kRows, kPanels * kPanelVectors> tile;
      tile.AddProduct(left, columns, right + column, 0, count, NoPrefetch(), stride);
      ELIGO_UNROLLED for (int p = 0; p < kPanels; ++p, panel += panel_size) {
        ELIGO_UNROLLED for (int i = 0; i < kRows * kPanelVectors; ++i) {
          StoreOrAdd(tile.at(i / kPanelVectors, p * kPanelVectors + i % kPanelVectors),
                     panel + i * kLanes, kLanes, true);
        }
      }
    }
    return column;
  }
};

inline void AddOuterProducts(const OuterProducts& terms, const Sums& sums) {
  HWY_ALIGN float packed[2 * kGroupFloats];
  // Only rows that are samples need a second panel, for their own coefficients.
  const Index floats =
      sums.traces != nullptr && terms.positions == 1 ? kGroupFloats : 2 * kGroupFloats;
  Group group(sums, terms.positions, floats / terms.shape.stride(0));
  const bool in_place = sums.traces == nullptr && terms.right_stride != 0;
  while (group.Next()) {
    Index first = 0;
    while (in_place && first + kPanelWidth <= terms.shape.columns) {
      const Index end = BlockEnd(first, terms.shape.columns, group.size());
      ForEachTile<kPanelVectors>(terms.shape.rows,
                                 BlockSums{terms, sums.gradient, group, first, end});
      first = end;
    }
    for (; first < terms.shape.columns; first += kPanelWidth) {
      WithVectors(terms.shape.stride(first),
                  PanelSums{terms, sums, group, first, packed, packed + kGroupFloats});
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
        const float* const gradient_coefficient = sums.gradient_coefficient + env * sums.steps;
        const float* const carry_coefficient = sums.carry_coefficient + env * sums.steps;
        float* const trace = sums.traces + env * sums.trace_stride + first;
        Tile<1, kVectors> carried;
        for (Index step = 0; step < sums.steps; ++step, term += terms.stride) {
          gradient.AddScaled(gradient_coefficient[step], term);
          carried.AddScaled(carry_coefficient[step], term);
        }
        if (sums.first_use) gradient.AddScaled(sums.take[env * sums.steps], trace);
        carried.AddTo(sums.first_use ? sums.keep[env * sums.steps] : 1, trace);
      }
      gradient.AddTo(1, sums.gradient + first);
    }
  }
};

// The same where each environment is one sample and nothing is carried: a plain sum of the rows.
template <int kVectors>
HWY_INLINE void AddRows(In terms, Index rows, Index size, float* sum) {
  constexpr Index kWidth = kVectors * kLanes;
  for (; size >= kWidth; size -= kWidth, terms.data += kWidth, sum += kWidth) {
    Tile<1, kVectors> tile(sum);
    for (Index row = 0; row < rows; ++row) {
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        tile.at(0, j) = hn::Add(tile.at(0, j), Load(terms.data + row * terms.stride + j * kLanes));
      }
    }
    ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) Store(tile.at(0, j), sum + j * kLanes);
  }
  if constexpr (kVectors > 1) AddRows<kVectors / 2>(terms, rows, size, sum);
}

inline void AddVectors(In terms, Index size, const Sums& sums) {
  if (sums.traces == nullptr && sums.steps == 1) {
    return AddRows<8>(terms, sums.envs, RoundUp(size, kLanes), sums.gradient);
  }
  for (Index first = 0; first < size; first += kPanelWidth) {
    WithVectors(RoundUp(size - first, kLanes), VectorSums{terms, sums, first});
  }
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
