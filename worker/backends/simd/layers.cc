#include "worker/backends/simd/layers.h"

#include <algorithm>
#include <cmath>
#include <variant>

namespace eligo::simd {
namespace {

// Rows a large power of two apart would compete for a few cache sets.
Index RowStride(Index size, Index lanes) {
  const Index stride = RoundUp(size, lanes);
  return stride % 256 == 0 ? stride + 16 : stride;
}

class ActivationLayer final : public Layer {
 public:
  ActivationLayer(const Kernels& kernels, Activation activation, Value& in, Value& out)
      : kernels_(kernels), activation_(activation), in_(in), out_(out) {}

  void Forward(const Batch& batch) override {
    kernels_.activate(activation_, batch.count, in_.size(), in_.Read(batch), out_.Write(batch));
  }

  void Backward(const Chunk& chunk) override {
    Value& at = activation_.NeedsInput() ? in_ : out_;
    kernels_.activate_backward(activation_, chunk.samples(), in_.size(),
                               at.Read({chunk.first_sample()}), out_.ReadError(), in_.WriteError(),
                               &in_ != &out_ && in_.ClaimError());
  }

 private:
  const Kernels& kernels_;
  Activation activation_;
  Value& in_;
  Value& out_;
};

class LayerNorm final : public Layer {
 public:
  LayerNorm(Workspace& workspace, const Node& node, const Order& order, Value& in, Value& out)
      : kernels_(workspace.kernels),
        scale_(workspace, node.weight, order),
        shift_(workspace, node.bias, order),
        norm_{.groups = in.size() / std::ssize(order),
              .size = std::ssize(order),
              .epsilon = static_cast<float>(std::get<op::LayerNorm>(node.operation).epsilon),
              .scale = scale_.values(),
              .shift = shift_.values()},
        in_(in),
        out_(out) {}

  void SetParameters(const TensorList& parameters) override {
    scale_.Set(parameters);
    shift_.Set(parameters);
  }

  void Forward(const Batch& batch) override {
    kernels_.normalize(norm_, batch.count, in_.Read(batch), out_.Write(batch));
  }

  void Backward(const Chunk& chunk) override {
    kernels_.normalize_backward(norm_, chunk.samples(), in_.Read({chunk.first_sample()}),
                                out_.ReadError(), in_.has_error() ? in_.WriteError() : Out{},
                                in_.ClaimError(), scale_.terms());
    scale_.AddTerms(chunk);
    shift_.AddErrorOf(out_, chunk);
  }

 private:
  const Kernels& kernels_;
  VectorParameter scale_;
  VectorParameter shift_;
  Normalization norm_;
  Value& in_;
  Value& out_;
};

// Keeps its weight as [kernel, features], so that vectors run along the features.
class RowConv final : public Layer {
 public:
  RowConv(Workspace& workspace, const Node& node, Value& in, Value& out)
      : kernels_(workspace.kernels),
        taps_(std::get<op::RowConv>(node.operation).kernel),
        frames_(node.shape[0]),
        features_(node.shape[1]),
        hop_(std::get<op::RowConv>(node.operation).stride * features_),
        weight_(workspace, node.weight, TapMajorOrder()),
        bias_(workspace, node.bias, NaturalOrder(features_)),
        in_(in),
        out_(out) {}

  void SetParameters(const TensorList& parameters) override {
    weight_.Set(parameters);
    bias_.Set(parameters);
  }

  void Forward(const Batch& batch) override {
    const In in = in_.Read(batch);
    const Out out = out_.Write(batch);
    for (Index i = 0; i < batch.count; ++i) {
      kernels_.correlate({.rows = frames_,
                          .depth = taps_,
                          .columns = features_,
                          .a = in.data + i * in.stride,
                          .a_stride = hop_,
                          .a_step = features_,
                          .b = weight_.values(),
                          .b_step = features_,
                          .bias = bias_.values(),
                          .out = {out.data + i * out.stride, features_}});
    }
  }

  void Backward(const Chunk& chunk) override {
    if (in_.has_error()) in_.ClaimErrorAsSum(chunk.samples());
    for (Index i = 0; i < chunk.samples(); ++i) {
      if (float* const term = weight_.term(i)) {
        kernels_.correlate({.rows = taps_,
                            .depth = frames_,
                            .columns = features_,
                            .a = in_.sample(chunk.first_sample() + i),
                            .a_stride = features_,
                            .a_step = hop_,
                            .b = out_.error(i),
                            .b_step = features_,
                            .out = {term, features_}});
      }
      for (Index tap = 0; in_.has_error() && tap < taps_; ++tap) {
        kernels_.correlate({.rows = frames_,
                            .depth = 1,
                            .columns = features_,
                            .a = out_.error(i),
                            .a_stride = features_,
                            .b = weight_.values() + tap * features_,
                            .out = {in_.error(i) + tap * features_, hop_},
                            .accumulate = true});
      }
    }
    weight_.AddTerms(chunk);
    bias_.AddErrorOf(out_, chunk);
  }

 private:
  Order TapMajorOrder() const {
    Order order;
    for (Index feature = 0; feature < features_; ++feature) {
      for (Index tap = 0; tap < taps_; ++tap) order.push_back(tap * features_ + feature);
    }
    return order;
  }

  const Kernels& kernels_;
  Index taps_;
  Index frames_;
  Index features_;
  Index hop_;  // Between the inputs of consecutive frames.
  VectorParameter weight_;
  VectorParameter bias_;
  Value& in_;
  Value& out_;
};

class LearnedConstant final : public Layer {
 public:
  LearnedConstant(Workspace& workspace, const Node& node, Value& out)
      : kernels_(workspace.kernels),
        weight_(workspace, node.weight, NaturalOrder(out.size())),
        out_(out) {}

  void SetParameters(const TensorList& parameters) override { weight_.Set(parameters); }

  void Forward(const Batch& batch) override {
    kernels_.copy_rows(batch.count, out_.size(), {weight_.values(), 0}, nullptr, out_.Write(batch),
                       false);
  }

  void Backward(const Chunk& chunk) override { weight_.AddErrorOf(out_, chunk); }

 private:
  const Kernels& kernels_;
  VectorParameter weight_;
  Value& out_;
};

class FixedConstant final : public Layer {
 public:
  FixedConstant(const Kernels& kernels, std::span<const double> values, Value& out)
      : kernels_(kernels), values_(values.begin(), values.end()), out_(out) {}

  void Forward(const Batch& batch) override {
    kernels_.copy_rows(batch.count, out_.size(), {values_.data(), 0}, nullptr, out_.Write(batch),
                       false);
  }

  void Backward(const Chunk& /*chunk*/) override {}

 private:
  const Kernels& kernels_;
  std::vector<float> values_;
  Value& out_;
};

class OneHotLayer final : public Layer {
 public:
  OneHotLayer(Value& in, Value& out) : count_(out.size() / in.size()), in_(in), out_(out) {}

  void Forward(const Batch& batch) override {
    const In in = in_.Read(batch);
    const Out out = out_.Write(batch);
    for (Index sample = 0; sample < batch.count; ++sample) {
      for (Index i = 0; i < in_.size(); ++i) {
        const float index = in.data[sample * in.stride + i];
        float* const row = out.data + sample * out.stride + i * count_;
        const bool valid = index >= 0 && index < count_ && index == std::floor(index);
        std::fill_n(row, count_, valid ? 0 : NAN);
        if (valid) row[static_cast<Index>(index)] = 1;
      }
    }
  }

  void Backward(const Chunk& chunk) override { in_.ClaimErrorAsSum(chunk.samples()); }

 private:
  Index count_;
  Value& in_;
  Value& out_;
};

}  // namespace

Value::Value(Index size, const Dimensions& dimensions, Index lanes, bool has_error)
    : size_(size),
      stride_(RowStride(size, lanes)),
      steps_(dimensions.steps),
      values_((dimensions.samples() + dimensions.chunk_samples()) * stride_),
      errors_(has_error ? dimensions.chunk_samples() * stride_ : 0) {}

void Value::ClaimErrorAsSum(Index samples) {
  if (!ClaimError()) std::fill_n(error(), samples * stride_, 0);
}

Accumulator* Workspace::AccumulatorOf(int entry, const Packing& packing) {
  if (entry == kNone || gradient[entry].unset) return nullptr;
  std::optional<Accumulator>& accumulator = accumulators[entry];
  if (!accumulator) accumulator.emplace(packing);
  return &*accumulator;
}

VectorParameter::VectorParameter(Workspace& workspace, int entry, Order order)
    : kernels_(workspace.kernels),
      entry_(entry),
      packing_(Packing::Upright(kernels_, 1, std::move(order))),
      values_(packing_.shape().size()),
      accumulator_(workspace.AccumulatorOf(entry, packing_)),
      terms_(accumulator_ == nullptr ? 0 : workspace.dimensions.chunk_samples() * values_.size()) {}

void VectorParameter::Set(const TensorList& parameters) {
  if (entry_ != kNone) packing_.Pack(parameters.Values<float>(entry_).data(), values_.data());
}

void VectorParameter::AddTerms(const Chunk& chunk) {
  if (accumulator_ == nullptr) return;
  kernels_.add_vectors({terms_.data(), values_.size()}, packing_.shape().columns,
                       accumulator_->Use(chunk));
}

void VectorParameter::AddErrorOf(Value& output, const Chunk& chunk) {
  if (accumulator_ == nullptr) return;
  const Index size = packing_.shape().columns;
  if (size == output.size()) {
    kernels_.add_vectors(output.ReadError(), size, accumulator_->Use(chunk));
    return;
  }
  const Index repeats = output.size() / size;
  for (Index i = 0; i < chunk.samples(); ++i) {
    kernels_.sum_rows(repeats, size, {output.error(i), size}, term(i));
  }
  AddTerms(chunk);
}

std::unique_ptr<Layer> MakeRowConv(Workspace& workspace, const Node& node, Value& in, Value& out) {
  return std::make_unique<RowConv>(workspace, node, in, out);
}

std::unique_ptr<Layer> MakeLayerNorm(Workspace& workspace, const Node& node, const Order& order,
                                     Value& in, Value& out) {
  return std::make_unique<LayerNorm>(workspace, node, order, in, out);
}

Activation KernelOf(const Operation& operation) {
  if (const auto* clamp = std::get_if<op::Clamp>(&operation)) {
    return {Curve::kClamp, 0, static_cast<float>(clamp->min), static_cast<float>(clamp->max)};
  }
  using enum op::Activation;
  constexpr std::pair<op::Activation, Activation> kKernels[] = {
      {kRelu, {Curve::kRectifier}},
      {kLeakyRelu, {Curve::kRectifier, op::kLeakySlope}},
      {kTanh, {Curve::kTanh}},
      {kSigmoid, {Curve::kSigmoid}},
      {kGelu, {Curve::kGelu}},
      {kElu, {Curve::kElu}},
      {kSilu, {Curve::kSilu}},
      {kSoftplus, {Curve::kSoftplus}},
      {kExp, {Curve::kExp}},
      {kLog, {Curve::kLog}},
      {kSqrt, {Curve::kSqrt}},
      {kAbs, {Curve::kAbs}},
      {kReciprocal, {Curve::kReciprocal}},
      {kTrunc, {Curve::kTrunc}},
      {kPositive, {Curve::kPositive}},
      {kDetach, {Curve::kDetach}},
  };
  return std::ranges::find(kKernels, std::get<op::Activation>(operation),
                           [](const auto& entry) { return entry.first; })
      ->second;
}

std::unique_ptr<Layer> MakeActivation(Workspace& workspace, Activation activation, Value& in,
                                      Value& out) {
  return std::make_unique<ActivationLayer>(workspace.kernels, activation, in, out);
}

std::unique_ptr<Layer> MakeConstant(Workspace& workspace, const Node& node, Value& out) {
  if (const auto* fixed = std::get_if<op::Constant>(&node.operation)) {
    return std::make_unique<FixedConstant>(workspace.kernels, fixed->values, out);
  }
  return std::make_unique<LearnedConstant>(workspace, node, out);
}

std::unique_ptr<Layer> MakeOneHot(Value& in, Value& out) {
  return std::make_unique<OneHotLayer>(in, out);
}

}  // namespace eligo::simd
