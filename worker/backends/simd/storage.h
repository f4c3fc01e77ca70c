// How the simd backend keeps tensors: in the form that its kernels read, not the one of the files.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "worker/backends/simd/kernels.h"
#include "worker/model/elements.h"

namespace eligo::simd {

// Aligned floats that start as zeros.
class Floats {
 public:
  explicit Floats(Index size = 0)
      : buffer_(Buffer::Zeros(size * sizeof(float))), values_(buffer_.Mutable<float>()) {}
  Floats(Floats&&) = default;
  Floats& operator=(Floats&&) = default;

  Index size() const { return std::ssize(values_); }
  bool empty() const { return values_.empty(); }
  float* data() const { return values_.data(); }
  float& operator[](Index i) const { return values_[i]; }
  void Clear() { std::ranges::fill(values_, 0); }

 private:
  Buffer buffer_;
  std::span<float> values_;
};

Order Multiples(Index count, Index step);

// The map between a row-major matrix and its packed form, which has the matrix's column j at
// order[j]. Padding is never written, so it stays zero.
class Packing {
 public:
  static Packing Upright(const Kernels& kernels, Index rows, Order order);
  static Packing Transposed(const Kernels& kernels, Index rows, Order order);

  const Panels& shape() const { return shape_; }

  bool natural() const { return natural_; }

  void Pack(const float* matrix, float* packed) const;
  void Unpack(const float* packed, float* matrix) const;

 private:
  Packing(const Kernels& kernels, Panels shape, Order order, bool transposed);

  const Index* row_order() const { return natural_ ? nullptr : order_.data(); }

  const Kernels* kernels_;
  Panels shape_;
  Order order_;
  bool transposed_;
  bool natural_;  // The order changes nothing.
  // If upright and not natural, each column's offset in the first row, and its panel's stride.
  std::vector<std::array<Index, 2>> places_;
};

// Whole environments that go through one head's backward pass together.
struct Chunk {
  Head head;
  Index first_env;
  Index envs;
  Index steps;
  // As in Sums, each [envs, steps]. Without them, the pass leaves the traces alone.
  const float* gradient_coefficient = nullptr;
  const float* carry_coefficient = nullptr;
  const float* take = nullptr;
  const float* keep = nullptr;

  Index first_sample() const { return first_env * steps; }
  Index samples() const { return envs * steps; }
};

// The gradient and any carried traces of one learned tensor, which any number of layers add to.
class Accumulator {
 public:
  explicit Accumulator(Packing packing) : packing_(std::move(packing)), gradient_(shape().size()) {}

  // `offsets` are the tensor's in a TraceLayout.
  void AddTraces(std::array<int64_t, kHeads> offsets, Index envs);

  const Packing& packing() const { return packing_; }

  void BeginUpdate();
  // Within an update, each layer must go through the same chunks in rising order.
  Sums Use(const Chunk& chunk);
  void WriteGradient(float* gradient) const { packing_.Unpack(gradient_.data(), gradient); }

  // `rows` is [envs, TraceLayout::size].
  void SaveTraces(std::span<float> rows) const;
  void RestoreTraces(std::span<const float> rows);
  double TraceSquareSum(const Kernels& kernels) const;

 private:
  struct Trace {
    int64_t offset;        // In a TraceLayout.
    Floats values;         // [envs, packed size]
    Index moved_envs = 0;  // How many have been used in this update.
  };

  const Panels& shape() const { return packing_.shape(); }

  Packing packing_;
  Index envs_ = 0;
  Floats gradient_;
  std::vector<Trace> traces_;  // One for both heads, or the actor's and the critic's.
};

}  // namespace eligo::simd
