// A job's run folder, made of its files and its rows in the database.
#include <fcntl.h>

#include <limits>
#include <ranges>

#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/progress_csv.h"
#include "core/formats/run_files.h"
#include "core/protocol/chunks.h"
#include "core/report/report.h"
#include "core/report/tensorboard.h"
#include "server/api/job_api.h"

namespace eligo {
namespace {

using Piece = v1::DownloadRunResponse;

// Cuts files into a download's messages.
class Sending {
 public:
  explicit Sending(const std::function<bool(const Piece&)>& write) : write_(write) {}

  absl::Status Text(Piece::File file, std::string_view text, int64_t update = 0) {
    for (; !text.empty(); text.remove_prefix(piece_.data().size())) {
      piece_.set_file(file);
      piece_.set_update(update);
      piece_.set_data(text.substr(0, kChunkBytes));
      if (!write_(piece_)) return CallerGone();
    }
    return absl::OkStatus();
  }

  absl::Status Copy(Piece::File file, File& source, int64_t update) {
    std::string bytes(kChunkBytes, '\0');
    for (size_t count = bytes.size(); count == bytes.size();) {
      ELIGO_ASSIGN_OR_RETURN(count, source.Read(bytes));
      ELIGO_RETURN_IF_ERROR(Text(file, std::string_view(bytes).substr(0, count), update));
    }
    return absl::OkStatus();
  }

 private:
  const std::function<bool(const Piece&)>& write_;
  Piece piece_;
};

// A CSV file, of a job's events.
template <typename Point>
class Rows {
 public:
  void Add(const Point& point) {
    // A recovery between two pages of events repeats some steps.
    if (point.steps() <= steps_) return;
    steps_ = point.steps();
    columns_.Cover(point);
    rows_ += columns_.Row(point);
  }
  std::string File() const { return columns_.Refit(rows_, std::numeric_limits<int64_t>::max()); }

 private:
  CsvColumns<Point> columns_;
  std::string rows_;
  int64_t steps_ = 0;
};

struct CsvFiles {
  std::string progress;
  std::string evaluation;
};

absl::StatusOr<CsvFiles> ReadCurves(const Database& database, const std::string& job_id) {
  Rows<v1::Progress> progress;
  Rows<v1::Evaluation> evaluation;
  for (int64_t after = 0;;) {
    ELIGO_ASSIGN_OR_RETURN(const auto events, database.Events(job_id, after));
    if (events.empty()) return CsvFiles{progress.File(), evaluation.File()};
    for (const v1::JobEvent& event : events) {
      progress.Add(event.progress());
      evaluation.Add(event.evaluation());
    }
    after = events.back().sequence();
  }
}

}  // namespace

absl::Status JobApi::Download(const std::string& job_id,
                              const std::function<bool(const Piece&)>& write) const {
  const Database& database = state_.database();
  ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database.Job(job_id));
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, database.Spec(job_id));

  // Opened together, since a running job goes on replacing and removing them.
  std::vector<std::tuple<Piece::File, File, int64_t>> files;
  const auto open = [&](Piece::File kind, const std::filesystem::path& path, int64_t update = 0) {
    absl::StatusOr<File> file = File::Open(path, O_RDONLY);
    if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
    files.emplace_back(kind, *std::move(file), update);
    return absl::OkStatus();
  };
  const RunFolder run = state_.Run(job);
  if (spec.model().has_init_from()) {
    ELIGO_ASSIGN_OR_RETURN(const auto init,
                           state_.FindUpload("model.init_from", spec.model().init_from()));
    ELIGO_RETURN_IF_ERROR(open(Piece::FILE_INIT, init));
  }
  ELIGO_RETURN_IF_ERROR(open(Piece::FILE_CODE, run.path() / run_files::kCode));
  ELIGO_RETURN_IF_ERROR(open(Piece::FILE_POLICY, run.path() / run_files::kPolicy));
  ELIGO_RETURN_IF_ERROR(open(Piece::FILE_BEST, run.path() / run_files::kBest));
  // The newest two: one to resume from, and one to fall back to. If both vanish, newer ones have
  // come.
  for (const size_t before = files.size(); files.size() == before;) {
    const auto checkpoints = run.Checkpoints();
    for (const auto& [update, path] : checkpoints | std::views::reverse | std::views::take(2)) {
      ELIGO_RETURN_IF_ERROR(open(Piece::FILE_CHECKPOINT, path, update));
    }
    if (checkpoints == run.Checkpoints()) break;
  }

  Sending sending(write);
  ELIGO_RETURN_IF_ERROR(sending.Text(Piece::FILE_JOB, FormatRunJob(spec)));
  for (auto& [kind, file, update] : files) ELIGO_RETURN_IF_ERROR(sending.Copy(kind, file, update));
  ELIGO_ASSIGN_OR_RETURN(const CsvFiles curves, ReadCurves(database, job_id));
  ELIGO_RETURN_IF_ERROR(sending.Text(Piece::FILE_PROGRESS, curves.progress));
  if (spec.has_evaluation()) {
    ELIGO_RETURN_IF_ERROR(sending.Text(Piece::FILE_EVALUATION, curves.evaluation));
  }
  const double start = job.create_time().seconds();
  ELIGO_RETURN_IF_ERROR(
      sending.Text(Piece::FILE_TENSORBOARD,
                   EventFileHeader(start) + ProgressEvents(curves.progress, start) +
                       EvaluationEvents(curves.evaluation, start + job.train_seconds())));
  ReportedRun reported{.spec = spec, .status = job};
  ELIGO_ASSIGN_OR_RETURN(reported.curve, ParseCurve(curves.progress, run_files::kProgress));
  ELIGO_ASSIGN_OR_RETURN(const LearningCurve evaluations,
                         ParseCurve(curves.evaluation, run_files::kEvaluation));
  AddEvaluations(evaluations, reported.curve);
  return sending.Text(Piece::FILE_REPORT, RenderReport({&reported, 1}));
}

}  // namespace eligo
