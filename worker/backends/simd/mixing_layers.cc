// The layers without tensors that take several inputs, or only a part of one.
#include <algorithm>
#include <cmath>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

std::vector<Run> RunsOf(const Order& from, const Order& to) {
  std::vector<Run> runs;
  for (size_t i = 0; i < from.size(); i += runs.back().size) {
    Run& run = runs.emplace_back(Run{from[i], to[i]});
    const auto goes_on = [&](size_t k) {
      return k < from.size() && from[k] - from[k - 1] == run.from_step &&
             to[k] - to[k - 1] == run.to_step;
    };
    // Steps of 1 are the quick ones, so no other run takes the first value of such a run.
    if (i + 1 < from.size() && !goes_on(i + 2)) {
      run.from_step = from[i + 1] - from[i];
      run.to_step = to[i + 1] - to[i];
    }
    while (goes_on(i + run.size)) ++run.size;
  }
  return runs;
}

bool AreDistinct(const Order& places, Index size) {
  std::vector<bool> seen(size);
  for (const Index place : places) {
    if (seen[place]) return false;
    seen[place] = true;
  }
  return true;
}

class Sum final : public Layer {
 public:
  Sum(const Kernels& kernels, std::span<const Term> terms, Value& out)
      : kernels_(kernels), out_(out) {
    Order all;
    for (const Term& term : terms) {
      all.insert(all.end(), term.to.begin(), term.to.end());
      const bool fills =
          std::ssize(term.from) == term.in->size() && AreDistinct(term.from, term.in->size());
      inputs_.push_back(
          {term.in, term.weight, RunsOf(term.from, term.to), RunsOf(term.to, term.from), fills});
    }
    const Order& first = terms.front().to;
    const bool first_fills = std::ssize(first) == out.size() && AreDistinct(first, out.size());
    writers_ = AreDistinct(all, out.size()) ? std::ssize(terms) : first_fills ? 1 : 0;
  }

  void Forward(const Batch& batch) override {
    const Out out = out_.Write(batch);
    for (Index i = 0; writers_ == 0 && i < batch.count; ++i) {
      std::fill_n(out.data + i * out.stride, out_.size(), 0);
    }
    for (Index i = 0; const Input& input : inputs_) {
      kernels_.add_runs(input.runs, input.weight, batch.count, input.value->Read(batch), out,
                        i++ >= writers_);
    }
  }

  void Backward(const Chunk& chunk) override {
    for (const Input& input : inputs_) {
      if (!input.value->has_error()) continue;
      if (!input.fills_error) input.value->ClaimErrorAsSum(chunk.samples());
      kernels_.add_runs(input.backward_runs, input.weight, chunk.samples(), out_.ReadError(),
                        input.value->WriteError(), input.value->ClaimError());
    }
  }

 private:
  struct Input {
    Value* value;
    float weight;
    std::vector<Run> runs;
    std::vector<Run> backward_runs;
    bool fills_error;  // Each of its values is taken just once.
  };

  const Kernels& kernels_;
  std::vector<Input> inputs_;
  Index writers_;  // So many inputs come first to their places, and need not add.
  Value& out_;
};

class Max final : public Layer {
 public:
  Max(const Kernels& kernels, const Term& term, Value& out)
      : kernels_(kernels), runs_(RunsOf(term.from, term.to)), in_(*term.in), out_(out) {}

  void Forward(const Batch& batch) override {
    const Out out = out_.Write(batch);
    for (Index i = 0; i < batch.count; ++i) {
      std::fill_n(out.data + i * out.stride, out_.size(), -HUGE_VALF);
    }
    kernels_.max_runs(runs_, batch.count, in_.Read(batch), out);
  }

  void Backward(const Chunk& chunk) override {
    in_.ClaimErrorAsSum(chunk.samples());
    const Batch batch = {chunk.first_sample()};
    kernels_.max_runs_backward(runs_, chunk.samples(), in_.Read(batch), out_.Read(batch),
                               out_.WriteError(), in_.WriteError());
  }

 private:
  const Kernels& kernels_;
  std::vector<Run> runs_;
  Value& in_;
  Value& out_;
};

class ElementwiseProduct final : public Layer {
 public:
  ElementwiseProduct(const Kernels& kernels, Value& a, Value& b, Value& out)
      : kernels_(kernels), a_(a), b_(b), out_(out) {}

  void Forward(const Batch& batch) override {
    kernels_.multiply_values(batch.count, out_.size(), a_.Read(batch), b_.Read(batch),
                             out_.Write(batch), false);
  }

  void Backward(const Chunk& chunk) override {
    AddError(a_, b_, chunk);
    AddError(b_, a_, chunk);
  }

 private:
  void AddError(Value& factor, Value& other, const Chunk& chunk) {
    if (!factor.has_error()) return;
    kernels_.multiply_values(chunk.samples(), out_.size(), out_.ReadError(),
                             other.Read({chunk.first_sample()}), factor.WriteError(),
                             factor.ClaimError());
  }

  const Kernels& kernels_;
  Value& a_;
  Value& b_;
  Value& out_;
};

class WhereLayer final : public Layer {
 public:
  WhereLayer(const Kernels& kernels, Value& condition, Value& a, Value& b, Value& out)
      : kernels_(kernels), condition_(condition), a_(a), b_(b), out_(out) {}

  void Forward(const Batch& batch) override {
    kernels_.select(batch.count, out_.size(), condition_.Read(batch), a_.Read(batch),
                    b_.Read(batch), out_.Write(batch), false);
  }

  void Backward(const Chunk& chunk) override {
    if (condition_.has_error()) condition_.ClaimErrorAsSum(chunk.samples());
    AddError(a_, out_.ReadError(), {}, chunk);
    AddError(b_, {}, out_.ReadError(), chunk);
  }

 private:
  void AddError(Value& input, In where_true, In where_false, const Chunk& chunk) {
    if (!input.has_error()) return;
    kernels_.select(chunk.samples(), out_.size(), condition_.Read({chunk.first_sample()}),
                    where_true, where_false, input.WriteError(), input.ClaimError());
  }

  const Kernels& kernels_;
  Value& condition_;
  Value& a_;
  Value& b_;
  Value& out_;
};

}  // namespace

std::unique_ptr<Layer> MakeSum(Workspace& workspace, std::span<const Term> terms, Value& out) {
  return std::make_unique<Sum>(workspace.kernels, terms, out);
}

std::unique_ptr<Layer> MakeMax(Workspace& workspace, const Term& term, Value& out) {
  return std::make_unique<Max>(workspace.kernels, term, out);
}

std::unique_ptr<Layer> MakeProduct(Workspace& workspace, Value& a, Value& b, Value& out) {
  return std::make_unique<ElementwiseProduct>(workspace.kernels, a, b, out);
}

std::unique_ptr<Layer> MakeWhere(Workspace& workspace, Value& condition, Value& a, Value& b,
                                 Value& out) {
  return std::make_unique<WhereLayer>(workspace.kernels, condition, a, b, out);
}

}  // namespace eligo::simd
