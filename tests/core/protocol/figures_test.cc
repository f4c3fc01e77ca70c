#include "core/protocol/figures.h"

#include <algorithm>
#include <array>

#include "tests/support/status.h"

namespace eligo {
namespace {

TEST(Figures, AreAddedInTheOrderOfTheShardsHoweverTheyArrive) {
  const std::array values = {1e16, 1.0, -1e16, 1.0};
  std::array order = {0, 1, 2, 3};
  do {
    v1::RolloutReport report;
    for (const int shard : order) {
      ReportFigure("toy/x", {values[shard], 2}, report);
      report.mutable_figures()->rbegin()->set_shard(shard);
    }
    ASSERT_EQ(AddUpFigures(report).at("toy/x").value(), 1.0 / 8);  // The first 1 is rounded away.
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace eligo
