#include "core/formats/progress_csv.h"

#include <cmath>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/report/curve.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

v1::Progress PointAt(int64_t update, const std::map<std::string, double>& figures) {
  v1::Progress point;
  point.set_updates(update);
  point.set_steps(10 * update);
  point.mutable_figures()->insert(figures.begin(), figures.end());
  return point;
}

TEST(ProgressColumns, GainAFigureThatComesLateAndKeepTheirOrderThroughAResume) {
  ProgressColumns first;
  const v1::Progress early = PointAt(1, {{"toy/z", 0.5}, {"toy/m", 2}});
  EXPECT_TRUE(first.Cover(early));
  EXPECT_FALSE(first.Cover(early));
  const std::string file = first.Header() + first.Row(early) + first.Row(PointAt(9, {})) + "10,1";

  ProgressColumns resumed(file);
  const v1::Progress late = PointAt(2, {{"env/a", 7}, {"toy/z", 0.25}});
  EXPECT_TRUE(resumed.Cover(late));
  const std::string whole = resumed.Refit(file, 1) + resumed.Row(late);
  EXPECT_THAT(whole, testing::EndsWith(",trace_norm,toy/m,toy/z,env/a\n"
                                       "1,10,0.000000,0,,,0,0,0,0,2,0.5,\n"
                                       "2,20,0.000000,0,,,0,0,0,0,,0.25,7\n"));

  ASSERT_OK_AND_ASSIGN(const LearningCurve curve, ParseCurve(whole, "progress.csv"));
  EXPECT_EQ(curve.columns.back(), "env/a");
  EXPECT_TRUE(std::isnan(curve.points[0].back()));
  EXPECT_EQ(curve.points[1].back(), 7);
}

TEST(FigureName, CanBreakNoRowLabelOrPage) {
  EXPECT_TRUE(IsFigureName("ppo/clipped_share"));
  for (const std::string name :
       {"", "steps", "/", "a/", "/a", "a/b/c", "a/b,c", "a/\"", "a/<b>", "a/b\n"}) {
    EXPECT_FALSE(IsFigureName(name)) << name;
  }
  EXPECT_FALSE(IsFigureName(absl::StrCat("a/", std::string(127, 'b'))));
}

}  // namespace
}  // namespace eligo
