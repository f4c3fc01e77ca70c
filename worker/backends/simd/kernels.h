// The arithmetic of the simd backend, behind one table of functions for each instruction set.
//
// No kernel allocates, and none touches memory outside the extents given here. "Whole vectors"
// marks an operand whose rows are aligned and padded to a multiple of Kernels::lanes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace eligo::simd {

using Index = int64_t;

constexpr Index RoundUp(Index value, Index step) { return (value + step - 1) / step * step; }

// A matrix cut into panels of columns, each as wide as a register tile and stored row after row, so
// that a product reads it as one stream. The last panel is padded with zeros to whole vectors.
struct Panels {
  Index rows = 0;
  Index columns = 0;
  Index padded_columns = 0;
  Index panel_width = 0;

  Index size() const { return rows * padded_columns; }

  // Of the panel that begins at column `first`: its offset, row stride and number of real columns.
  Index start(Index first) const { return first * rows; }
  Index stride(Index first) const { return std::min(panel_width, padded_columns - first); }
  Index width(Index first) const { return std::min(panel_width, columns - first); }
};

// A matrix whose element (i, j) is data[rows[i] + columns[j]]. That covers a strided batch and the
// patches of a convolution without copying them, and swapping the tables transposes it.
struct Scattered {
  const float* data;
  const Index* rows;
  const Index* columns;
};

// Row i of `out`, at out + out_rows[i], becomes or gains bias + left[i, :]·right.
struct Product {
  Index rows;
  Scattered left;
  const float* right;
  Panels right_shape;
  const float* bias;  // Whole vectors, or null.
  float* out;
  const Index* out_rows;  // Rows may overlap if `accumulate` is set.
  bool accumulate;
};

// Where one tensor's per-sample gradients u[e, t] go, for a run of environments with traces c[e]:
//
//   gradient += Σe take[e, 0]·c[e] + Σe,t gradient_coefficient[e, t]·u[e, t]
//   c[e]      ←    keep[e, 0]·c[e] + Σt   carry_coefficient[e, t]·u[e, t]
//
// Without traces, the gradient gains Σ u[e, t] and the coefficients are not read.
struct Sums {
  Index envs;
  Index steps;
  const float* gradient_coefficient;
  const float* carry_coefficient;
  const float* take;
  const float* keep;
  float* gradient;
  float* traces;  // Or null. Followed by kTraceSlack floats, which may be prefetched.
  Index trace_stride;
  // False if another use of the tensor has dealt with the traces carried in: c[e] only gains.
  bool first_use;
};
inline constexpr Index kTraceSlack = 1024;

// Per-sample gradients that are sums of outer products, u[s] = Σp left[:, r] ⊗ right[r, :] with
// r = s·positions + p. Row r of `right` is at right + right_rows[r].
struct OuterProducts {
  Panels shape;  // Of u, the gradient and each trace.
  Index positions;
  Scattered left;
  const float* right;
  const Index* right_rows;
  Index right_stride;  // Between those rows if they are evenly spaced, or 0.
};

// Row i is at data + i·stride, or at data + order[i]·stride if there is an order.
template <typename Float>
struct Rows {
  Float* data;
  Index stride;
  const Index* order = nullptr;
};
using In = Rows<const float>;
using Out = Rows<float>;

enum class Curve {
  kTanh,
  kSigmoid,
  kGelu,
  kRectifier,
  kElu,
  kSilu,
  kSoftplus,
  kExp,
  kLog,
  kSqrt,
  kAbs,
  kReciprocal,
  kTrunc,
  kPositive,
  kDetach,
  kClamp,
};
struct Activation {
  // Whether its slope is a function of its input, rather than of its output.
  constexpr bool NeedsInput() const {
    using enum Curve;
    return curve == kGelu || curve == kSilu || curve == kSoftplus || curve == kLog ||
           curve == kAbs || curve == kClamp;
  }

  Curve curve;
  float slope = 0;  // Of a rectifier below zero.
  float min = 0;    // Of a clamp.
  float max = 0;
};

// Pairs the value at from + i·from_step of one row with that at to + i·to_step of another.
struct Run {
  Index from;
  Index to;
  Index size = 1;
  Index from_step = 1;
  Index to_step = 1;
};

// Element (i, j) is at data + i·row_stride + j·column_stride.
struct Matrix {
  Matrix Transposed() const { return {data, column_stride, row_stride}; }

  float* data;
  Index row_stride;
  Index column_stride;
};

// `out` becomes or gains left·right. The columns of `right` and of `out` are consecutive.
struct SmallProduct {
  Index rows;
  Index depth;
  Index columns;
  Matrix left;
  Matrix right;
  Matrix out;
  bool accumulate;
};

// One sample of a layer norm: `groups` runs of `size` values, each normalised by itself.
struct Normalization {
  Index groups;
  Index size;
  float epsilon;
  const float* scale;  // Both or neither.
  const float* shift;
};

// out[i, j] becomes or gains bias[j] + Σk a[i·a_stride + k·a_step + j]·b[k·b_step + j].
struct Correlation {
  Index rows;
  Index depth;
  Index columns;
  const float* a;
  Index a_stride;
  Index a_step;
  const float* b;
  Index b_step;
  const float* bias;  // Or null.
  Out out;
  bool accumulate;
};

// The samples of a min_gru of `size` units. A row of gates is f and then u, and so is its error.
struct GatedRows {
  Index rows;
  Index size;
  Out gates;
  Out before;  // The state.
  // If the rows are one environment's steps, whether its episode ends at each.
  const uint8_t* ended;
};

// Only `transpose` looks at the order of its rows.
struct Kernels {
  const char* name;
  Index lanes;
  Index panel_width;

  Panels Shape(Index rows, Index columns) const {
    return {rows, columns, RoundUp(columns, lanes), panel_width};
  }

  void (*multiply)(const Product& product);
  // The same with `right` transposed, for results much narrower than a vector. The columns of
  // `left` must be consecutive, and it does not accumulate.
  void (*multiply_narrow)(const Product& product);

  void (*add_outer_products)(const OuterProducts& terms, const Sums& sums);
  // The same for per-sample gradients that are given outright, in whole vectors.
  void (*add_vectors)(In terms, Index size, const Sums& sums);

  // On whole vectors, in place or not. What is not finite stays so.
  void (*activate)(Activation activation, Index rows, Index size, In in, Out out);
  // in_error becomes or gains error·derivative. `at` is the activation's input if it needs that,
  // and otherwise its output.
  void (*activate_backward)(Activation activation, Index rows, Index size, In at, In error,
                            Out in_error, bool accumulate);

  void (*multiply_small)(const SmallProduct& product);
  // Over each `size` consecutive values of the rows, which have `groups` of them.
  void (*softmax)(Index rows, Index groups, Index size, In in, Out out);
  void (*softmax_backward)(Index rows, Index groups, Index size, In out, In error, Out in_error,
                           bool accumulate);

  // In each row, a run's values of `out` become or gain `weight` times those of `in`.
  void (*add_runs)(std::span<const Run> runs, float weight, Index rows, In in, Out out,
                   bool accumulate);
  // They become the larger of the two, or NaN if either is.
  void (*max_runs)(std::span<const Run> runs, Index rows, In in, Out out);
  // Moves each of `error` to the first value of `in` that equals its own in `out`.
  void (*max_runs_backward)(std::span<const Run> runs, Index rows, In in, In out, Out error,
                            Out in_error);
  // `out` becomes or gains a·b, value by value.
  void (*multiply_values)(Index rows, Index size, In a, In b, Out out, bool accumulate);
  // It becomes or gains `a` where the condition is not 0, and `b` elsewhere. Null data are zeros.
  void (*select)(Index rows, Index size, In condition, In a, In b, Out out, bool accumulate);

  void (*normalize)(const Normalization& norm, Index rows, In in, Out out);
  // in_error becomes or gains its gradient, and scale_gradient becomes each row's. The data of
  // either may be null.
  void (*normalize_backward)(const Normalization& norm, Index rows, In in, In error, Out in_error,
                             bool accumulate, Out scale_gradient);

  // Takes the sigmoid of f in place, and writes the states `after`. With `ended`, it first fills
  // `before`, from its second row on.
  void (*remember)(const GatedRows& rows, Out after);
  // From the errors at the states after each step, writes those at the gates, and `first_error` at
  // the state before the first step, twice over. Without errors, the last step's is 1.
  void (*remember_backward)(const GatedRows& rows, In errors, Out gate_errors, float* first_error);
  // Column j of `out` becomes or gains factors[j] times that of `in`. They may be one matrix.
  void (*scale_columns)(const Panels& shape, const float* factors, const float* in, float* out,
                        bool accumulate);

  void (*correlate)(const Correlation& correlation);
  void (*sum_rows)(Index rows, Index columns, In in, float* out);
  // Row i of `out` becomes or gains factors[i] times that of `in`. Without factors they are 1.
  void (*copy_rows)(Index rows, Index columns, In in, const float* factors, Out out,
                    bool accumulate);
  // `in` is rows × columns.
  void (*transpose)(Index rows, Index columns, In in, Out out);
  // Of whole vectors.
  double (*square_sum)(const float* values, Index size);
};

// For the best instruction set that is compiled in and that the CPU has.
const Kernels& BestKernels();

}  // namespace eligo::simd
