// TensorBoard's event files, which hold what a run's CSV files do (docs/runs.md).
#pragma once

#include <string>
#include <string_view>

namespace eligo {

// What an event file begins with. Times are in Unix seconds.
std::string EventFileHeader(double time);

// An event for each row of progress.csv, or of its header and some of its rows, in a run that
// began at `start`. Text that ParseCurve refuses gives none.
std::string ProgressEvents(std::string_view csv, double start);

// The same for evaluation.csv, whose rows have no time of their own.
std::string EvaluationEvents(std::string_view csv, double time);

}  // namespace eligo
