// Loops that are kernels on a GPU. A body is a lambda marked ELIGO_ANYWHERE that captures by value,
// and CUDA takes one only in a free function or a public method.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "core/base/random.h"
#include "worker/device/kernels/operations.h"

namespace eligo::device {

#ifdef __CUDACC__
template <typename Body>
__global__ void Each(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}
#endif

// Calls the body for each index below `count`, in any order.
template <typename Body>
void ForEach(Operations& device, int64_t count, Body body) {
  if (count == 0) return;
  device.Launch([count, body]([[maybe_unused]] void* cuda_stream) {
#ifdef __CUDACC__
    if (cuda_stream != nullptr) {
      constexpr int kThreads = 128;
      const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
      Each<<<blocks, kThreads, 0, static_cast<cudaStream_t>(cuda_stream)>>>(count, body);
      const cudaError_t error = cudaGetLastError();
      if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
      return;
    }
#endif
    for (int64_t index = 0; index < count; ++index) body(index);
  });
}

namespace sums {

// How many terms one thread adds.
inline constexpr int64_t kTerms = 32;

constexpr int64_t PartsOf(int64_t rows) { return (rows + kTerms - 1) / kTerms; }

// Partial sums [rows, columns], as the terms or the results of a pass.
struct Parts {
  constexpr double operator()(int64_t row, int64_t column) const {
    return values[row * columns + column];
  }
  constexpr void operator()(int64_t row, int64_t column, double sum) const {
    values[row * columns + column] = sum;
  }

  double* values;
  int64_t columns;
};

template <typename Finish>
struct Whole {
  ELIGO_ANYWHERE void operator()(int64_t /*row*/, int64_t column, double sum) const {
    finish(column, sum);
  }

  Finish finish;
};

// Neighbouring threads take neighbouring terms.
template <typename Term, typename Result>
struct Pass {
  ELIGO_ANYWHERE void operator()(int64_t index) const {
    const int64_t part = index / columns;
    const int64_t column = index % columns;
    double sum = 0;
    for (int64_t row = part; row < rows; row += PartsOf(rows)) sum += term(row, column);
    result(part, column, sum);
  }

  int64_t rows;
  int64_t columns;
  Term term;
  Result result;
};

template <typename Term, typename Result>
void Add(Operations& device, int64_t rows, int64_t columns, Term term, Result result) {
  ForEach(device, PartsOf(rows) * columns, Pass<Term, Result>{rows, columns, term, result});
}

}  // namespace sums

// For each column, adds `term(row, column)` over the rows, and calls `finish(column, sum)`. The
// order of the additions depends on the number of rows alone.
template <typename Term, typename Finish>
void Sum(Operations& device, int64_t rows, int64_t columns, Term term, Finish finish) {
  const sums::Whole<Finish> whole = {finish};
  if (rows <= sums::kTerms) return sums::Add(device, rows, columns, term, whole);
  // A part's place is that of its own first term, so later passes can add in place.
  const sums::Parts parts = {device.Scratch(sums::PartsOf(rows) * columns), columns};
  sums::Add(device, rows, columns, term, parts);
  for (rows = sums::PartsOf(rows); rows > sums::kTerms; rows = sums::PartsOf(rows)) {
    sums::Add(device, rows, columns, parts, parts);
  }
  sums::Add(device, rows, columns, parts, whole);
}

}  // namespace eligo::device
