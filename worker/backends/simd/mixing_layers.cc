// The layers without tensors that take several inputs, or only a part of one.
#include <algorithm>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

class Sum final : public Layer {
 public:
  Sum(std::span<const Term> terms, Value& out) : out_(out) {
    for (const Term& term : terms) {
      std::vector<Run>& runs = inputs_.emplace_back(term.in, term.weight).runs;
      for (size_t i = 0; i < term.from.size(); ++i) {
        if (i > 0 && term.from[i] == term.from[i - 1] + 1 && term.to[i] == term.to[i - 1] + 1) {
          ++runs.back().size;
        } else {
          runs.push_back({term.from[i], term.to[i], 1});
        }
      }
    }
  }

  void Forward(const Batch& batch) override {
    const Out out = out_.Write(batch);
    for (Index i = 0; i < batch.count; ++i) {
      float* const sum = out.data + i * out.stride;
      std::fill_n(sum, out_.size(), 0);
      for (const auto& [value, weight, runs] : inputs_) {
        const In in = value->Read(batch);
        for (const Run& run : runs) {
          AddScaled(weight, in.data + i * in.stride + run.from, run.size, sum + run.to);
        }
      }
    }
  }

  void Backward(const Chunk& chunk) override {
    for (const auto& [value, weight, runs] : inputs_) {
      if (!value->has_error()) continue;
      value->ClaimErrorAsSum(chunk.samples());
      for (Index i = 0; i < chunk.samples(); ++i) {
        for (const Run& run : runs) {
          AddScaled(weight, out_.error(i) + run.to, run.size, value->error(i) + run.from);
        }
      }
    }
  }

 private:
  struct Run {
    Index from;
    Index to;
    Index size;
  };
  struct Input {
    Value* value;
    float weight;
    std::vector<Run> runs;
  };

  static void AddScaled(float weight, const float* from, Index size, float* to) {
    for (Index i = 0; i < size; ++i) to[i] += weight * from[i];
  }

  std::vector<Input> inputs_;
  Value& out_;
};

class ElementwiseProduct final : public Layer {
 public:
  ElementwiseProduct(Value& a, Value& b, Value& out) : a_(a), b_(b), out_(out) {}

  void Forward(const Batch& batch) override {
    const In a = a_.Read(batch);
    const In b = b_.Read(batch);
    const Out out = out_.Write(batch);
    for (Index i = 0; i < batch.count; ++i) {
      const float* const row = a.data + i * a.stride;
      std::transform(row, row + out_.size(), b.data + i * b.stride, out.data + i * out.stride,
                     std::multiplies());
    }
  }

  void Backward(const Chunk& chunk) override {
    AddError(a_, b_, chunk);
    AddError(b_, a_, chunk);
  }

 private:
  void AddError(Value& factor, Value& other, const Chunk& chunk) {
    if (!factor.has_error()) return;
    factor.ClaimErrorAsSum(chunk.samples());
    for (Index i = 0; i < chunk.samples(); ++i) {
      const float* const values = other.sample(chunk.first_sample() + i);
      const float* const from = out_.error(i);
      float* const to = factor.error(i);
      for (Index k = 0; k < out_.size(); ++k) to[k] += from[k] * values[k];
    }
  }

  Value& a_;
  Value& b_;
  Value& out_;
};

}  // namespace

std::unique_ptr<Layer> MakeSum(std::span<const Term> terms, Value& out) {
  return std::make_unique<Sum>(terms, out);
}

std::unique_ptr<Layer> MakeProduct(Value& a, Value& b, Value& out) {
  return std::make_unique<ElementwiseProduct>(a, b, out);
}

}  // namespace eligo::simd
