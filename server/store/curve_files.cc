#include "server/store/curve_files.h"

#include <fcntl.h>

#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/report/tensorboard.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

absl::Status Append(const fs::path& path, std::string_view text) {
  if (text.empty()) return absl::OkStatus();
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path, O_WRONLY | O_APPEND));
  return file.Write(text);
}

double UnixSeconds() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

}  // namespace

template <typename Point>
CurveFiles::Table<Point>::Table(fs::path file)
    : path(std::move(file)), columns(ReadFile(path).value_or("")) {}

template <typename Point>
absl::Status CurveFiles::Table<Point>::Cut(int64_t updates) const {
  return WriteFileAtomically(path, columns.Refit(ReadFile(path).value_or(""), updates));
}

template <typename Point>
absl::Status CurveFiles::Table<Point>::Add(const Point& point) {
  if (columns.Cover(point)) ELIGO_RETURN_IF_ERROR(Cut(point.updates()));
  rows += columns.Row(point);
  return absl::OkStatus();
}

template <typename Point>
absl::StatusOr<std::string> CurveFiles::Table<Point>::Flush() {
  std::string table = columns.Refit(std::exchange(rows, {}), INT64_MAX);
  ELIGO_RETURN_IF_ERROR(Append(path, table.substr(columns.Header().size())));
  return table;
}

CurveFiles::CurveFiles(const fs::path& folder, bool evaluates)
    : progress_(folder / run_files::kProgress),
      evaluation_(folder / run_files::kEvaluation),
      evaluates_(evaluates) {}

absl::Status CurveFiles::Open(int64_t updates, double seconds) {
  start_ = UnixSeconds() - seconds;
  return Cut(updates);
}

absl::Status CurveFiles::Record(std::span<const v1::JobEvent> events) {
  for (const v1::JobEvent& event : events) {
    if (event.has_progress()) ELIGO_RETURN_IF_ERROR(progress_.Add(event.progress()));
    if (event.has_evaluation()) {
      // A checkpoint may be from just before an evaluation, which a recovery then repeats.
      if (event.evaluation().updates() == cut_at_)
        ELIGO_RETURN_IF_ERROR(evaluation_.Cut(cut_at_ - 1));
      ELIGO_RETURN_IF_ERROR(evaluation_.Add(event.evaluation()));
    }
    if (event.has_recovery()) {
      ELIGO_RETURN_IF_ERROR(Flush());
      ELIGO_RETURN_IF_ERROR(Cut(event.recovery().updates()));
    }
  }
  return Flush();
}

absl::Status CurveFiles::Flush() {
  ELIGO_ASSIGN_OR_RETURN(const std::string points, progress_.Flush());
  ELIGO_ASSIGN_OR_RETURN(const std::string evaluations, evaluation_.Flush());
  const absl::Status added = Append(
      events_, ProgressEvents(points, start_) + EvaluationEvents(evaluations, UnixSeconds()));
  // People clear out old events, and that must not cost the curves.
  return absl::IsNotFound(added) ? Cut(INT64_MAX) : added;
}

absl::Status CurveFiles::Cut(int64_t updates) {
  cut_at_ = updates;
  ELIGO_RETURN_IF_ERROR(progress_.Cut(updates));
  if (evaluates_) ELIGO_RETURN_IF_ERROR(evaluation_.Cut(updates));

  // A TensorBoard that is open would not see a file being replaced, so this one has a new name.
  // Nor would it get past one that is gone, so the earlier ones stay, empty.
  const fs::path folder = progress_.path.parent_path() / run_files::kTensorBoard;
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder));
  std::error_code ignored;
  const std::vector<fs::path> files(fs::directory_iterator(folder, ignored), {});
  for (const fs::path& file : files) {
    if (file.stem().extension() == ".eligo") fs::resize_file(file, 0, ignored);
  }
  events_ = folder / run_files::EventFileName(absl::ToUnixMicros(absl::Now()));
  return WriteFileAtomically(
      events_, EventFileHeader(start_) +
                   ProgressEvents(ReadFile(progress_.path).value_or(""), start_) +
                   EvaluationEvents(ReadFile(evaluation_.path).value_or(""), UnixSeconds()));
}

}  // namespace eligo
