#pragma once

#include <vector>

#include "absl/status/status.h"
#include "cli/output.h"
#include "cli/sweep/board.h"
#include "core/report/ranking.h"

namespace eligo::cli {

// A sweep's ranking, in each of its forms. The grid and the board must outlive it.
class Outcome {
 public:
  Outcome(const Grid& grid, const Board& board);

  bool has_winner() const { return ranking_.front().score.has_value(); }
  // Whether every run is over.
  bool complete() const;

  // The report and, once that is settled, the best job.
  absl::Status Write() const;
  Json AsJson() const;
  void PrintBest() const;

 private:
  std::string BestJob() const;

  const Grid& grid_;
  const Board& board_;
  std::vector<ReportedRun> runs_;
  std::vector<Combination> ranking_;
};

}  // namespace eligo::cli
