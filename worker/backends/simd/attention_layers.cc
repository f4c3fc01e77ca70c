// `matmul` and `softmax`. The matrices are read where they lie, so a transpose before them is free.
#include <algorithm>
#include <utility>
#include <vector>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

class MatMulLayer final : public Layer {
 public:
  MatMulLayer(const Kernels& kernels, std::array<Index, 3> sizes, Stack left, Stack right,
              Stack out)
      : kernels_(kernels),
        rows_(sizes[0]),
        depth_(sizes[1]),
        columns_(sizes[2]),
        left_(std::move(left)),
        right_(std::move(right)),
        out_(std::move(out)),
        transposed_(std::max({rows_ * depth_, depth_ * columns_, rows_ * columns_})) {}

  void Forward(const Batch& batch) override {
    for (Index sample = 0; sample < batch.count; ++sample) {
      for (size_t i = 0; i < out_.starts.size(); ++i) {
        Multiply({rows_, depth_, columns_, ValuesOf(left_, batch, sample, i),
                  ValuesOf(right_, batch, sample, i), ValuesOf(out_, batch, sample, i), false});
      }
    }
  }

  void Backward(const Chunk& chunk) override {
    for (const Stack* stack : {&left_, &right_}) {
      if (stack->value->has_error()) stack->value->ClaimErrorAsSum(chunk.samples());
    }
    const Batch batch = {chunk.first_sample()};
    for (Index sample = 0; sample < chunk.samples(); ++sample) {
      for (size_t i = 0; i < out_.starts.size(); ++i) {
        const Matrix error = ErrorsOf(out_, sample, i);
        if (left_.value->has_error()) {
          Multiply({rows_, columns_, depth_, error, ValuesOf(right_, batch, sample, i).Transposed(),
                    ErrorsOf(left_, sample, i), true});
        }
        if (right_.value->has_error()) {
          Multiply({depth_, rows_, columns_, ValuesOf(left_, batch, sample, i).Transposed(), error,
                    ErrorsOf(right_, sample, i), true});
        }
      }
    }
  }

 private:
  static Matrix ValuesOf(const Stack& stack, const Batch& batch, Index sample, size_t i) {
    const Out rows = stack.value->Write(batch);
    return {rows.data + sample * rows.stride + stack.starts[i], stack.row_stride,
            stack.column_stride};
  }
  static Matrix ErrorsOf(const Stack& stack, Index sample, size_t i) {
    return {stack.value->error(sample) + stack.starts[i], stack.row_stride, stack.column_stride};
  }

  // Any of the three may have its rows consecutive, in place of its columns.
  void Multiply(SmallProduct p) {
    if (p.out.column_stride != 1) {
      p = {p.columns,          p.depth,     p.rows, p.right.Transposed(), p.left.Transposed(),
           p.out.Transposed(), p.accumulate};
    }
    if (p.right.column_stride != 1) {
      kernels_.transpose(p.columns, p.depth, {p.right.data, p.right.column_stride},
                         {transposed_.data(), p.columns});
      p.right = {transposed_.data(), p.columns, 1};
    }
    kernels_.multiply_small(p);
  }

  const Kernels& kernels_;
  Index rows_;
  Index depth_;
  Index columns_;
  Stack left_;
  Stack right_;
  Stack out_;
  Floats transposed_;
};

class SoftmaxLayer final : public Layer {
 public:
  SoftmaxLayer(const Kernels& kernels, Index size, Value& in, Value& out)
      : kernels_(kernels), groups_(in.size() / size), size_(size), in_(in), out_(out) {}

  void Forward(const Batch& batch) override {
    kernels_.softmax(batch.count, groups_, size_, in_.Read(batch), out_.Write(batch));
  }

  void Backward(const Chunk& chunk) override {
    kernels_.softmax_backward(chunk.samples(), groups_, size_, out_.Read({chunk.first_sample()}),
                              out_.ReadError(), in_.WriteError(),
                              &in_ != &out_ && in_.ClaimError());
  }

 private:
  const Kernels& kernels_;
  Index groups_;
  Index size_;
  Value& in_;
  Value& out_;
};

}  // namespace

std::unique_ptr<Layer> MakeMatMul(Workspace& workspace, std::array<Index, 3> sizes, Stack left,
                                  Stack right, Stack out) {
  return std::make_unique<MatMulLayer>(workspace.kernels, sizes, std::move(left), std::move(right),
                                       std::move(out));
}

std::unique_ptr<Layer> MakeSoftmax(Workspace& workspace, Index size, Value& in, Value& out) {
  return std::make_unique<SoftmaxLayer>(workspace.kernels, size, in, out);
}

}  // namespace eligo::simd
