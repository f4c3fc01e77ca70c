// report.html: the curves and settings of one run or of several, in one offline file
// (docs/reports.md). The page draws itself from the data that is written into it here.
#pragma once

#include <span>
#include <string>

#include "core/report/reported_run.h"

namespace eligo {

// Takes at least one run. The page's size does not grow with the length of a run.
std::string RenderReport(std::span<const ReportedRun> runs);

// How many a page of that many runs keeps.
size_t PointsOfEachCurve(size_t runs);

}  // namespace eligo
