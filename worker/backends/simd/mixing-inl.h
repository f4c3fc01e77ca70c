// Kernels that move values about, or combine several.
#if defined(ELIGO_SIMD_MIXING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_MIXING_INL_H_
#undef ELIGO_SIMD_MIXING_INL_H_
#else
#define ELIGO_SIMD_MIXING_INL_H_
#endif

#include <cmath>
#include <span>

#include "worker/backends/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

HWY_INLINE void AddRun(Run run, float weight, const float* from, float* to, bool accumulate) {
  if (run.to_step == 1 && (run.from_step == 1 || run.from_step == 0)) {
    for (Index j = 0; j < run.size; j += kLanes) {
      const Vector values = run.from_step == 0 ? Splat(*from) : Load(from + j, run.size - j);
      StoreOrAdd(hn::Mul(Splat(weight), values), to + j, run.size - j, accumulate);
    }
  } else if (run.to_step == 0 && run.from_step == 1 && run.size >= kLanes) {
    Vector sum = Zero();
    for (Index j = 0; j < run.size; j += kLanes) sum = hn::Add(sum, Load(from + j, run.size - j));
    *to += weight * SumLanes(sum);
  } else if (accumulate) {
    for (Index j = 0; j < run.size; ++j) to[j * run.to_step] += weight * from[j * run.from_step];
  } else {
    for (Index j = 0; j < run.size; ++j) to[j * run.to_step] = weight * from[j * run.from_step];
  }
}

inline void AddRuns(std::span<const Run> runs, float weight, Index rows, In in, Out out,
                    bool accumulate) {
  for (Index row = 0; row < rows; ++row, in.data += in.stride, out.data += out.stride) {
    for (const Run& run : runs) {
      AddRun(run, weight, in.data + run.from, out.data + run.to, accumulate);
    }
  }
}

// Calls `work` with the offsets and the length of each piece of the runs that one vector holds.
template <typename Work>
HWY_INLINE void ForEachPiece(std::span<const Run> runs, const Work& work) {
  for (const Run run : runs) {
    const Index piece = run.from_step == 1 && run.to_step == 1 ? kLanes : 1;
    for (Index j = 0; j < run.size; j += piece) {
      work(run.from + j * run.from_step, run.to + j * run.to_step, std::min(piece, run.size - j));
    }
  }
}

inline void MaxRuns(std::span<const Run> runs, Index rows, In in, Out out) {
  for (Index row = 0; row < rows; ++row, in.data += in.stride, out.data += out.stride) {
    ForEachPiece(runs, [&](Index from, Index to, Index count) HWY_ATTR {
      const Vector value = Load(in.data + from, count);
      const Vector largest = Load(out.data + to, count);
      Store(hn::IfThenElse(hn::Or(hn::Gt(value, largest), hn::IsNaN(value)), value, largest),
            out.data + to, count);
    });
  }
}

inline void MaxRunsBackward(std::span<const Run> runs, Index rows, In in, In out, Out error,
                            Out in_error) {
  for (Index row = 0; row < rows; ++row) {
    const float* const values = in.data + row * in.stride;
    const float* const largest = out.data + row * out.stride;
    float* const unspent = error.data + row * error.stride;
    float* const gained = in_error.data + row * in_error.stride;
    ForEachPiece(runs, [&](Index from, Index to, Index count) HWY_ATTR {
      const auto wins = hn::Eq(Load(values + from, count), Load(largest + to, count));
      const Vector given = Load(unspent + to, count);
      StoreOrAdd(hn::IfThenElseZero(wins, given), gained + from, count, true);
      Store(hn::IfThenZeroElse(wins, given), unspent + to, count);
    });
  }
}

inline void MultiplyValues(Index rows, Index size, In a, In b, Out out, bool accumulate) {
  for (Index row = 0; row < rows; ++row) {
    for (Index j = 0; j < size; j += kLanes) {
      StoreOrAdd(hn::Mul(Load(a.data + row * a.stride + j), Load(b.data + row * b.stride + j)),
                 out.data + row * out.stride + j, size - j, accumulate);
    }
  }
}

inline void Select(Index rows, Index size, In condition, In a, In b, Out out, bool accumulate) {
  for (Index row = 0; row < rows; ++row) {
    for (Index j = 0; j < size; j += kLanes) {
      const auto read = [&](In in) HWY_ATTR {
        return in.data == nullptr ? Zero() : Load(in.data + row * in.stride + j);
      };
      StoreOrAdd(hn::IfThenElse(hn::Eq(read(condition), Zero()), read(b), read(a)),
                 out.data + row * out.stride + j, size - j, accumulate);
    }
  }
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
