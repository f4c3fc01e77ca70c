// The steps that a graph is lowered to. A layer works on many samples at once.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/tensor/tensor_list.h"
#include "worker/backends/simd/kernels.h"
#include "worker/backends/simd/storage.h"

namespace eligo::simd {

// Samples are numbered env·steps + step, so that an environment's rollout is in one piece. After
// the rollout's samples comes room for one chunk of others.
struct Dimensions {
  Index envs;
  Index steps;
  Index chunk_envs;

  Index samples() const { return envs * steps; }
  Index chunk_samples() const { return chunk_envs * steps; }
};

// At most a chunk's number of samples: consecutive ones, or the same step of consecutive
// environments.
struct Batch {
  Index first;
  Index count;
  bool across_envs = false;
  bool unrolls = false;  // It is of whole environments, whose states pass from step to step.
};

// An intermediate result for every sample, and its error for the samples of one chunk. Each sample
// is a row of whole vectors. The padding of an error is zero.
class Value {
 public:
  Value(Index size, const Dimensions& dimensions, Index lanes, bool has_error);

  Index size() const { return size_; }
  Index stride(bool across_envs = false) const { return across_envs ? stride_ * steps_ : stride_; }
  float* sample(Index index) { return &values_[index * stride_]; }
  In Read(const Batch& batch) { return {sample(batch.first), stride(batch.across_envs)}; }
  Out Write(const Batch& batch) { return {sample(batch.first), stride(batch.across_envs)}; }

  // False if nothing is learned between here and the observation.
  bool has_error() const { return !errors_.empty(); }
  float* error(Index index = 0) { return &errors_[index * stride_]; }
  In ReadError() { return {error(), stride_}; }
  Out WriteError() { return {error(), stride_}; }

  // Each reader of a value calls this before it writes the error, and if it is true, adds to it.
  bool ClaimError() { return std::exchange(claimed_, true); }
  // For a reader that can only add.
  void ClaimErrorAsSum(Index samples);
  bool error_claimed() const { return claimed_; }
  void ReleaseError() { claimed_ = false; }

 private:
  Index size_;
  Index stride_;
  Index steps_;
  Floats values_;
  Floats errors_;
  bool claimed_ = false;
};

// What the layers of one network share.
struct Workspace {
  // The accumulator of an entry, or null if it is not learned. All users of an entry must pack it
  // alike.
  Accumulator* AccumulatorOf(int entry, const Packing& packing);

  const Kernels& kernels;
  Dimensions dimensions;
  Manifest gradient;
  std::vector<std::optional<Accumulator>> accumulators;  // By entry.
  std::vector<uint8_t> ended;                            // By sample, if the model has a state.
};

class Layer {
 public:
  virtual ~Layer() = default;

  virtual void SetParameters(const TensorList& /*parameters*/) {}
  virtual void Forward(const Batch& batch) = 0;
  // From the output's error, which must exist: adds to the layer's accumulators, and gives the
  // input its error if it has one.
  virtual void Backward(const Chunk& chunk) = 0;
  // For a layer with a state, after the whole pass: adds what its errors owe to the steps before
  // the rollout. That goes to the traces if the chunk has coefficients, and else to the gradient.
  virtual void AddEarlierSteps(const Chunk& /*chunk*/) {}
};

// A bias, a scale or another tensor whose per-sample gradient is written out in full.
class VectorParameter {
 public:
  // The entry may be kNone.
  VectorParameter(Workspace& workspace, int entry, Order order);

  void Set(const TensorList& parameters);
  const float* values() const { return entry_ == kNone ? nullptr : values_.data(); }

  // Where a layer writes the gradient of a chunk's sample, or null if the tensor is not learned.
  float* term(Index sample) {
    return accumulator_ == nullptr ? nullptr : &terms_[sample * values_.size()];
  }
  Out terms() { return {term(0), values_.size()}; }
  void AddTerms(const Chunk& chunk);
  // For a tensor that is added to `output`, repeated to fill it.
  void AddErrorOf(Value& output, const Chunk& chunk);

 private:
  const Kernels& kernels_;
  int entry_;
  Packing packing_;
  Floats values_;
  Accumulator* accumulator_;
  Floats terms_;
};

// How a dense layer finds the patches that it multiplies, within one sample of its input: `linear`
// has one for each row, and a convolution one for each position of its kernel.
struct Patches {
  std::vector<Index> starts;
  // A patch is pieces of consecutive values, of one length, which begin at these offsets.
  std::vector<Index> runs = {0};
  Order order;        // Where in a patch each column of the weight applies.
  bool wide = false;  // The weight is to be kept transposed, however few its rows.
};

// A term of a sum, which adds weight·in[from[i]] to the value at to[i].
struct Term {
  Value* in;
  float weight;
  Order from;
  Order to;
};

// Where the matrices of one sample of a value lie. One of the strides is 1.
struct Stack {
  Value* value;
  std::vector<Index> starts;
  Index row_stride;
  Index column_stride;
};

// Of an op::Activation or an op::Clamp.
Activation KernelOf(const Operation& operation);

// Each keeps references to the workspace and the values.

// The output is [patches, out].
std::unique_ptr<Layer> MakeDense(Workspace& workspace, const Node& node, Patches patches, Value& in,
                                 Value& out);
// The input holds its padding already.
std::unique_ptr<Layer> MakeRowConv(Workspace& workspace, const Node& node, Value& in, Value& out);
// Over runs of consecutive values, each in `order`.
std::unique_ptr<Layer> MakeLayerNorm(Workspace& workspace, const Node& node, const Order& order,
                                     Value& in, Value& out);
// One that uses the batch's statistics needs all of the batch in one chunk.
std::unique_ptr<Layer> MakeBatchNorm(Workspace& workspace, const Node& node, Value& in, Value& out);
// `in` and `out` may be one value, unless it needs its input.
std::unique_ptr<Layer> MakeActivation(Workspace& workspace, Activation activation, Value& in,
                                      Value& out);
// Of an op::Parameter or an op::Constant.
std::unique_ptr<Layer> MakeConstant(Workspace& workspace, const Node& node, Value& out);
std::unique_ptr<Layer> MakeOneHot(Value& in, Value& out);

// Values of `out` that no term reaches stay zero.
std::unique_ptr<Layer> MakeSum(Workspace& workspace, std::span<const Term> terms, Value& out);
// The largest of the values that the term takes to each place. Its weight is ignored.
std::unique_ptr<Layer> MakeMax(Workspace& workspace, const Term& term, Value& out);
// In these two, all values are of one size and order.
std::unique_ptr<Layer> MakeProduct(Workspace& workspace, Value& a, Value& b, Value& out);
std::unique_ptr<Layer> MakeWhere(Workspace& workspace, Value& condition, Value& a, Value& b,
                                 Value& out);

// The stacks are equally high. `sizes` are the rows, the depth and the columns.
std::unique_ptr<Layer> MakeMatMul(Workspace& workspace, std::array<Index, 3> sizes, Stack left,
                                  Stack right, Stack out);
// Over runs of `size` consecutive values. `in` and `out` may be one value.
std::unique_ptr<Layer> MakeSoftmax(Workspace& workspace, Index size, Value& in, Value& out);

}  // namespace eligo::simd
