#include "worker/backends/simd/storage.h"

#include <algorithm>
#include <utility>

#include "core/base/spool.h"

namespace eligo::simd {
namespace {

// A small tensor shares its pages with others, which would only bring them back.
void PageOutIfLarge(const float* tensor, Index size) {
  constexpr Index kLeast = 16'384;
  if (size >= kLeast) PageOut({reinterpret_cast<const char*>(tensor), size * sizeof(float)});
}

}  // namespace

Order Multiples(Index count, Index step) {
  Order multiples = NaturalOrder(count);
  for (Index& multiple : multiples) multiple *= step;
  return multiples;
}

Packing Packing::Upright(const Kernels& kernels, Index rows, Order order) {
  const Panels shape = kernels.Shape(rows, std::ssize(order));
  return {kernels, shape, std::move(order), false};
}

Packing Packing::Transposed(const Kernels& kernels, Index rows, Order order) {
  const Panels shape = kernels.Shape(std::ssize(order), rows);
  return {kernels, shape, std::move(order), true};
}

Packing::Packing(const Kernels& kernels, Panels shape, Order order, bool transposed)
    : kernels_(&kernels),
      shape_(shape),
      order_(std::move(order)),
      transposed_(transposed),
      natural_(std::ranges::is_sorted(order_)) {
  if (transposed_ || natural_) return;
  for (const Index column : order_) {
    const Index first = column - column % shape_.panel_width;
    places_.push_back({shape_.start(first) + column - first, shape_.stride(first)});
  }
}

void Packing::Pack(const float* matrix, float* packed) const {
  if (transposed_) {
    for (Index first = 0; first < shape_.columns; first += shape_.panel_width) {
      kernels_->transpose(shape_.width(first), shape_.rows,
                          {matrix + first * shape_.rows, shape_.rows},
                          {packed + shape_.start(first), shape_.stride(first), row_order()});
    }
    return;
  }
  if (natural_) {
    if (shape_.rows == 1) return void(std::copy_n(matrix, shape_.columns, packed));
    for (Index first = 0; first < shape_.columns; first += shape_.panel_width) {
      kernels_->copy_rows(shape_.rows, shape_.width(first), {matrix + first, shape_.columns},
                          nullptr, {packed + shape_.start(first), shape_.stride(first)}, false);
    }
    return;
  }
  for (Index row = 0; row < shape_.rows; ++row) {
    for (const auto [offset, stride] : places_) packed[offset + row * stride] = *matrix++;
  }
}

void Packing::Unpack(const float* packed, float* matrix) const {
  if (transposed_) {
    for (Index first = 0; first < shape_.columns; first += shape_.panel_width) {
      kernels_->transpose(shape_.rows, shape_.width(first),
                          {packed + shape_.start(first), shape_.stride(first), row_order()},
                          {matrix + first * shape_.rows, shape_.rows});
    }
    return;
  }
  if (natural_) {
    if (shape_.rows == 1) return void(std::copy_n(packed, shape_.columns, matrix));
    for (Index first = 0; first < shape_.columns; first += shape_.panel_width) {
      kernels_->copy_rows(shape_.rows, shape_.width(first),
                          {packed + shape_.start(first), shape_.stride(first)}, nullptr,
                          {matrix + first, shape_.columns}, false);
    }
    return;
  }
  for (Index row = 0; row < shape_.rows; ++row) {
    for (const auto [offset, stride] : places_) *matrix++ = packed[offset + row * stride];
  }
}

void Accumulator::AddTraces(std::array<int64_t, kHeads> offsets, Index envs) {
  envs_ = envs;
  for (const int64_t offset : offsets) {
    if (offset == kNone || (!traces_.empty() && traces_.front().offset == offset)) continue;
    traces_.push_back({offset, Floats(envs * shape().size() + kTraceSlack)});
  }
}

void Accumulator::BeginUpdate() {
  gradient_.Clear();
  for (Trace& trace : traces_) trace.moved_envs = 0;
}

Sums Accumulator::Use(const Chunk& chunk) {
  Sums sums = {.envs = chunk.envs,
               .steps = chunk.steps,
               .gradient_coefficient = chunk.gradient_coefficient,
               .carry_coefficient = chunk.carry_coefficient,
               .take = chunk.take,
               .keep = chunk.keep,
               .gradient = gradient_.data(),
               .trace_stride = shape().size()};
  if (traces_.empty() || chunk.take == nullptr) return sums;
  Trace& trace = chunk.head == kActor ? traces_.front() : traces_.back();
  sums.traces = trace.values.data() + chunk.first_env * sums.trace_stride;
  sums.first_use = trace.moved_envs <= chunk.first_env;
  if (sums.first_use) trace.moved_envs = chunk.first_env + chunk.envs;
  return sums;
}

void Accumulator::SaveTraces(std::span<float> rows) const {
  const Index stride = std::ssize(rows) / envs_;
  for (const Trace& trace : traces_) {
    for (Index env = 0; env < envs_; ++env) {
      packing_.Unpack(&trace.values[env * shape().size()], &rows[env * stride + trace.offset]);
      PageOutIfLarge(&rows[env * stride + trace.offset], shape().size());
    }
  }
}

void Accumulator::RestoreTraces(std::span<const float> rows) {
  const Index stride = std::ssize(rows) / envs_;
  for (Trace& trace : traces_) {
    trace.values.Clear();
    for (Index env = 0; env < envs_; ++env) {
      packing_.Pack(&rows[env * stride + trace.offset], &trace.values[env * shape().size()]);
      PageOutIfLarge(&rows[env * stride + trace.offset], shape().size());
    }
  }
}

double Accumulator::TraceSquareSum(const Kernels& kernels) const {
  double sum = 0;
  for (const Trace& trace : traces_) {
    sum += kernels.square_sum(trace.values.data(), envs_ * shape().size());
  }
  return sum;
}

}  // namespace eligo::simd
