// Writes progress.csv and evaluation.csv (docs/runs.md).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "eligo/v1/status.pb.h"

namespace eligo {

// As "ppo/kl" or "env/KEY". No fixed column has this form.
bool IsFigureName(std::string_view name);

// The columns of one file: the fixed ones, and then one for each figure, in the order of their
// coming.
template <typename Point>
class CsvColumns {
 public:
  CsvColumns() = default;
  // Those that a file has already.
  explicit CsvColumns(std::string_view file);

  // Adds any that the point needs. Returns whether it did: a file must then be refitted.
  bool Cover(const Point& point);

  std::string Header() const;
  std::string Row(const Point& point) const;

  // The header, and the file's whole rows up to this update, with a cell for each column.
  std::string Refit(std::string_view file, int64_t updates) const;

 private:
  std::vector<std::string> figures_;
};

using ProgressColumns = CsvColumns<v1::Progress>;
using EvaluationColumns = CsvColumns<v1::Evaluation>;

}  // namespace eligo
