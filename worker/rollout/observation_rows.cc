#include "worker/rollout/observation_rows.h"

#include <algorithm>
#include <utility>

#include "worker/model/observation_parts.h"
#include "worker/rollout/kernels.h"

namespace eligo {

ObservationRows::ObservationRows(const JobSetup& setup, size_t rows)
    : rows_(rows), width_(setup.graph.observation_size()), runs_(RunsOf(setup)) {
  for (const Run& run : runs_) byte_width_ += run.of_bytes ? run.size : 0;
  bytes_.resize(rows * byte_width_);
  floats_.resize(rows * (width_ - byte_width_));
}

bool ObservationRows::Packs(const JobSetup& setup) {
  return setup.spec.has_ppo() && setup.graph.state_size == 0 &&
         std::ranges::any_of(ObservationArrays(setup.task), &ObservationPart::image);
}

double ObservationRows::BytesPerRow(const JobSetup& setup) {
  double bytes = 0;
  for (const Run& run : RunsOf(setup)) bytes += run.size * (run.of_bytes ? 1.0 : sizeof(float));
  return bytes;
}

auto ObservationRows::RunsOf(const JobSetup& setup) -> std::vector<Run> {
  const size_t width = setup.graph.observation_size();
  if (!Packs(setup)) return {{0, width, false, 0}};
  const std::vector<ObservationPart> arrays = ObservationArrays(setup.task);
  std::vector<Run> runs;
  size_t taken[2] = {};
  while (taken[0] + taken[1] < width) {  // Frame after frame.
    for (const ObservationPart& array : arrays) {
      const size_t size = ElementCount(array.shape);
      if (runs.empty() || runs.back().of_bytes != array.image) {
        runs.push_back({taken[0] + taken[1], 0, array.image, taken[array.image]});
      }
      runs.back().size += size;
      taken[array.image] += size;
    }
  }
  return runs;
}

void ObservationRows::Write(size_t first, std::span<const float> values) {
  for (size_t row = first; row < first + values.size() / width_; ++row) {
    for (const Run& run : runs_) {
      const std::span<const float> own =
          values.subspan((row - first) * width_ + run.column, run.size);
      if (!run.of_bytes) {
        std::ranges::copy(own, &floats_[row * (width_ - byte_width_) + run.offset]);
      } else if (AreBytes(own)) {
        ToBytes(own, &bytes_[row * byte_width_ + run.offset]);
      } else {
        Unpack();
        return Write(first, values);
      }
    }
  }
}

void ObservationRows::Read(size_t row, size_t column, std::span<float> out) const {
  for (const Run& run : runs_) {
    const size_t begin = std::max(column, run.column);
    const size_t end = std::min(column + out.size(), run.column + run.size);
    if (begin >= end) continue;
    const size_t offset = run.offset + begin - run.column;
    const std::span<float> to = out.subspan(begin - column, end - begin);
    if (run.of_bytes) {
      FromBytes(&bytes_[row * byte_width_ + offset], to);
    } else {
      std::copy_n(&floats_[row * (width_ - byte_width_) + offset], to.size(), to.begin());
    }
  }
}

void ObservationRows::Unpack() {
  std::vector<float> all(rows_ * width_);
  for (size_t row = 0; row < rows_; ++row)
    Read(row, 0, std::span(all).subspan(row * width_, width_));
  floats_ = std::move(all);
  bytes_ = std::vector<uint8_t>();
  byte_width_ = 0;
  runs_ = {{0, width_, false, 0}};
}

}  // namespace eligo
