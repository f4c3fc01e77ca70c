// op::BatchNorm. Its loops run along a row, so each column is summed in the order of the samples.

#include <cmath>
#include <memory>
#include <variant>
#include <vector>

#include "core/base/vectorize.h"
#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

// Of each column.
struct ColumnScaling {
  const float* means;
  const float* factors;  // 1/σ
};

ELIGO_VECTORIZED void MeasureColumns(Index rows, Index size, In in, float* __restrict means,
                                     float* __restrict variances) {
  for (Index j = 0; j < size; ++j) means[j] = variances[j] = 0;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < size; ++j) means[j] += in.data[i * in.stride + j];
  }
  for (Index j = 0; j < size; ++j) means[j] /= static_cast<float>(rows);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < size; ++j) {
      const float centered = in.data[i * in.stride + j] - means[j];
      variances[j] += centered * centered;
    }
  }
  for (Index j = 0; j < size; ++j) variances[j] /= static_cast<float>(rows);
}

ELIGO_VECTORIZED void StandardizeColumns(Index rows, Index size, In in, ColumnScaling by,
                                         const float* shift, float* __restrict out, Index stride) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < size; ++j) {
      out[i * stride + j] = (in.data[i * in.stride + j] - by.means[j]) * by.factors[j] + shift[j];
    }
  }
}

// With z the standardised input and g the error: mean(g) and mean(g·z).
ELIGO_VECTORIZED void MeasureErrors(Index rows, Index size, In in, In error, ColumnScaling by,
                                    float* __restrict plain, float* __restrict along) {
  for (Index j = 0; j < size; ++j) plain[j] = along[j] = 0;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < size; ++j) {
      const float g = error.data[i * error.stride + j];
      plain[j] += g;
      along[j] += g * (in.data[i * in.stride + j] - by.means[j]);
    }
  }
  for (Index j = 0; j < size; ++j) {
    plain[j] /= static_cast<float>(rows);
    along[j] *= by.factors[j] / static_cast<float>(rows);
  }
}

// (g − mean(g) − z·mean(g·z))/σ
template <bool kAccumulate>
ELIGO_VECTORIZED void InputErrors(Index rows, Index size, In in, In error, ColumnScaling by,
                                  const float* plain, const float* along, float* __restrict out) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < size; ++j) {
      const float z = (in.data[i * in.stride + j] - by.means[j]) * by.factors[j];
      const float own =
          (error.data[i * error.stride + j] - plain[j] - z * along[j]) * by.factors[j];
      out[i * in.stride + j] = kAccumulate ? out[i * in.stride + j] + own : own;
    }
  }
}

class BatchNorm final : public Layer {
 public:
  BatchNorm(Workspace& workspace, const Node& node, Value& in, Value& out)
      : from_batch_(std::get<op::BatchNorm>(node.operation).from_batch),
        size_(in.size()),
        running_(workspace, node.weight, NaturalOrder(2 * size_)),
        shift_(workspace, node.bias, NaturalOrder(size_)),
        measured_(2 * size_),
        factors_(size_),
        error_means_(2 * size_),
        in_(in),
        out_(out) {}

  void SetParameters(const TensorList& parameters) override {
    running_.Set(parameters);
    shift_.Set(parameters);
  }

  void Forward(const Batch& batch) override {
    if (from_batch_) {
      MeasureColumns(batch.count, size_, in_.Read(batch), measured_.data(), &measured_[size_]);
    }
    for (Index j = 0; j < size_; ++j) {
      factors_[j] =
          1 / std::sqrt(statistics()[size_ + j] + static_cast<float>(op::kBatchNormEpsilon));
    }
    const Out out = out_.Write(batch);
    StandardizeColumns(batch.count, size_, in_.Read(batch), scaling(), shift_.values(), out.data,
                       out.stride);
  }

  void Backward(const Chunk& chunk) override {
    const Index rows = chunk.samples();
    shift_.AddErrorOf(out_, chunk);
    if (float* const sum = running_.term(0)) {
      for (Index j = 0; j < 2 * size_; ++j) {
        sum[j] = op::kStatisticsRate * rows * (statistics()[j] - running_.values()[j]);
      }
      running_.AddTerms({.head = chunk.head, .first_env = 0, .envs = 1, .steps = 1});
    }
    if (!in_.has_error()) return;
    const In in = in_.Read({chunk.first_sample()});
    float* const plain = error_means_.data();
    if (from_batch_)
      MeasureErrors(rows, size_, in, out_.ReadError(), scaling(), plain, plain + size_);
    (in_.ClaimError() ? InputErrors<true> : InputErrors<false>)(rows, size_, in, out_.ReadError(),
                                                                scaling(), plain, plain + size_,
                                                                in_.error());
  }

 private:
  const float* statistics() const { return from_batch_ ? measured_.data() : running_.values(); }
  ColumnScaling scaling() const { return {statistics(), factors_.data()}; }

  const bool from_batch_;
  const Index size_;
  VectorParameter running_;
  VectorParameter shift_;
  std::vector<float> measured_;  // The batch's means, and then its variances.
  std::vector<float> factors_;
  std::vector<float> error_means_;  // They stay 0 where the statistics are constants.
  Value& in_;
  Value& out_;
};

}  // namespace

std::unique_ptr<Layer> MakeBatchNorm(Workspace& workspace, const Node& node, Value& in,
                                     Value& out) {
  return std::make_unique<BatchNorm>(workspace, node, in, out);
}

}  // namespace eligo::simd
