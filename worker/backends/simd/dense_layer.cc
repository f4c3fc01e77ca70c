// `linear`, `conv1d` and `conv2d`: one weight matrix times each patch of the input. The patches are
// read where they lie, through tables of offsets.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

// The offsets of rows that lie at `starts` within each sample of a value.
class RowTable {
 public:
  RowTable(const Value& value, const std::vector<Index>& starts, const Dimensions& dimensions) {
    for (const bool across_envs : {false, true}) {
      const Index samples = std::min(dimensions.chunk_samples(),
                                     across_envs ? dimensions.envs : dimensions.samples());
      for (Index sample = 0; sample < samples; ++sample) {
        for (const Index start : starts) {
          offsets_[across_envs].push_back(sample * value.stride(across_envs) + start);
        }
      }
    }
  }

  const Index* data(bool across_envs = false) const { return offsets_[across_envs].data(); }

 private:
  std::array<std::vector<Index>, 2> offsets_;
};

class Dense final : public Layer {
 public:
  Dense(Workspace& workspace, const Node& node, Patches patches, Value& in, Value& out)
      : kernels_(workspace.kernels),
        entry_(node.weight),
        positions_(std::ssize(patches.starts)),
        inputs_(std::ssize(patches.order)),
        outputs_(out.size() / positions_),
        runs_(std::ssize(patches.runs)),
        in_(in),
        out_(out),
        in_rows_(in, patches.starts, workspace.dimensions),
        out_rows_(out, Multiples(positions_, outputs_), workspace.dimensions),
        out_columns_(NaturalOrder(outputs_)),
        run_shape_(kernels_.Shape(outputs_, inputs_ / runs_)),
        tiles_input_(runs_ == 1 && in.size() == positions_ * inputs_ &&
                     patches.starts == Multiples(positions_, inputs_)),
        narrow_(!patches.wide && runs_ == 1 &&
                2 * run_shape_.size() <= kernels_.Shape(inputs_, outputs_).size()),
        packing_((narrow_ ? Packing::Upright : Packing::Transposed)(kernels_, outputs_,
                                                                    std::move(patches.order))),
        upright_(Packing::Upright(kernels_, outputs_, NaturalOrder(run_shape_.columns))),
        weight_(packing_.shape().size()),
        backward_weight_(in.has_error() && !narrow_ ? runs_ * run_shape_.size() : 0),
        accumulator_(workspace.AccumulatorOf(entry_, packing_)),
        bias_(workspace, node.bias, NaturalOrder(outputs_)) {
    for (const Index run : patches.runs) {
      for (Index i = 0; i < run_shape_.columns; ++i) in_columns_.push_back(run + i);
    }
  }

  void SetParameters(const TensorList& parameters) override {
    bias_.Set(parameters);
    const float* const matrix = parameters.Values<float>(entry_).data();
    packing_.Pack(matrix, weight_.data());
    if (backward_weight_.empty()) return;
    if (runs_ == 1 && packing_.natural()) return upright_.Pack(matrix, backward_weight_.data());
    for (Index run = 0; run < runs_; ++run) TransposeRun(run);
  }

  void Forward(const Batch& batch) override {
    (narrow_ ? kernels_.multiply_narrow : kernels_.multiply)(
        {.rows = batch.count * positions_,
         .left = {in_.sample(batch.first), in_rows_.data(batch.across_envs), in_columns_.data()},
         .right = weight_.data(),
         .right_shape = packing_.shape(),
         .bias = bias_.values(),
         .out = out_.sample(batch.first),
         .out_rows = out_rows_.data(batch.across_envs)});
  }

  void Backward(const Chunk& chunk) override {
    bias_.AddErrorOf(out_, chunk);
    if (accumulator_ != nullptr) AddWeightTerms(chunk);
    if (!in_.has_error()) return;
    if (!tiles_input_) in_.ClaimErrorAsSum(chunk.samples());
    const bool accumulate = in_.ClaimError();
    for (Index run = 0; run < runs_; ++run) {
      kernels_.multiply(
          {.rows = chunk.samples() * positions_,
           .left = {out_.error(), out_rows_.data(), out_columns_.data()},
           .right = narrow_ ? weight_.data() : &backward_weight_[run * run_shape_.size()],
           .right_shape = run_shape_,
           .out = in_.error() + in_columns_[run * run_shape_.columns],
           .out_rows = in_rows_.data(),
           .accumulate = accumulate});
    }
  }

 private:
  void TransposeRun(Index run) {
    const Panels& from = packing_.shape();
    const Panels& to = run_shape_;
    for (Index input = 0; input < to.columns; input += to.panel_width) {
      for (Index output = 0; output < from.columns; output += from.panel_width) {
        const Index row = run * to.columns + input;
        kernels_.transpose(
            to.width(input), from.width(output),
            {&weight_[from.start(output) + row * from.stride(output)], from.stride(output)},
            {&backward_weight_[run * to.size() + to.start(input) + output * to.stride(input)],
             to.stride(input)});
      }
    }
  }

  void AddWeightTerms(const Chunk& chunk) {
    Scattered left = {in_.sample(chunk.first_sample()), in_columns_.data(), in_rows_.data()};
    Scattered right = {out_.error(), out_columns_.data(), out_rows_.data()};
    if (narrow_) std::swap(left, right);
    kernels_.add_outer_products(
        {.shape = packing_.shape(),
         .positions = positions_,
         .left = left,
         .right = right.data,
         .right_rows = right.columns,
         .right_stride = positions_ == 1 ? (narrow_ ? in_ : out_).stride() : 0},
        accumulator_->Use(chunk));
  }

  const Kernels& kernels_;
  int entry_;
  Index positions_;
  Index inputs_;  // Of one patch.
  Index outputs_;
  Index runs_;

  Value& in_;
  Value& out_;
  RowTable in_rows_;
  RowTable out_rows_;
  std::vector<Index> in_columns_;
  std::vector<Index> out_columns_;

  Panels run_shape_;  // The part of the weight that one run of a patch meets: [outputs, run].
  bool tiles_input_;  // Each input value is in exactly one patch.
  // Vectors run along the outputs, and the weight is kept as [inputs, outputs], unless the layer is
  // so narrow that most lanes would be empty.
  bool narrow_;
  Packing packing_;
  Packing upright_;  // The quick way to the backward weight, where the matrix has its order.
  Floats weight_;
  Floats backward_weight_;  // For each run. A narrow layer's weight has this form already.
  Accumulator* accumulator_;
  VectorParameter bias_;
};

}  // namespace

std::unique_ptr<Layer> MakeDense(Workspace& workspace, const Node& node, Patches patches, Value& in,
                                 Value& out) {
  return std::make_unique<Dense>(workspace, node, std::move(patches), in, out);
}

}  // namespace eligo::simd
