#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/rollout/setup.h"

namespace eligo {

// The raw observations of a rollout, one row for each. It keeps the pixels of images as bytes.
class ObservationRows {
 public:
  ObservationRows(const JobSetup& setup, size_t rows);

  // Whether such a job's rows have bytes. Other algorithms and models need the floats anyway.
  static bool Packs(const JobSetup& setup);
  static double BytesPerRow(const JobSetup& setup);

  bool packed() const { return !bytes_.empty(); }

  // Unless it is packed, all rows, which may then be written in place.
  std::span<float> floats() { return floats_; }
  std::span<const float> floats() const { return floats_; }

  // Sets the rows from `first` on. A pixel that is no byte turns all rows into floats.
  void Write(size_t first, std::span<const float> values);

  // Gives `out.size()` values of one row, from that column on.
  void Read(size_t row, size_t column, std::span<float> out) const;

 private:
  // Some consecutive columns.
  struct Run {
    size_t column;
    size_t size;
    bool of_bytes;
    size_t offset;  // In a row of its type.
  };

  static std::vector<Run> RunsOf(const JobSetup& setup);
  void Unpack();

  size_t rows_;
  size_t width_;
  std::vector<Run> runs_;
  size_t byte_width_ = 0;
  std::vector<uint8_t> bytes_;
  std::vector<float> floats_;
};

}  // namespace eligo
