// A job's run folder, made of its files and its rows in the database.
#include <fcntl.h>

#include <limits>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/progress_csv.h"
#include "core/formats/run_files.h"
#include "core/formats/safetensors.h"
#include "core/report/report.h"
#include "core/report/tensorboard.h"
#include "server/api/job_api.h"
#include "server/store/checkpoint_file.h"

namespace eligo {
namespace {

using Piece = v1::DownloadRunResponse;

// A download that nobody reads holds one piece, and one open file.
constexpr size_t kPieceBytes = 64 << 10;

// Cuts files into a download's messages.
class Sending {
 public:
  explicit Sending(const std::function<bool(const Piece&)>& write) : write_(write) {}

  absl::Status Text(Piece::File file, std::string_view text, int64_t update = 0) {
    for (; !text.empty(); text.remove_prefix(piece_.data().size())) {
      piece_.set_file(file);
      piece_.set_update(update);
      piece_.set_data(text.substr(0, kPieceBytes));
      if (!write_(piece_)) return CallerGone();
    }
    return absl::OkStatus();
  }

  // Fails with NotFound, having sent nothing, if there is no such file.
  absl::Status Copy(Piece::File file, const std::filesystem::path& path, int64_t update = 0) {
    ELIGO_ASSIGN_OR_RETURN(File source, File::Open(path, O_RDONLY));
    if (file == Piece::FILE_POLICY || file == Piece::FILE_BEST) {
      const absl::Status whole = CheckSafetensorsFile(path);
      if (!whole.ok())
        return absl::DataLossError(absl::StrCat(path.string(), ": ", whole.message()));
    }
    std::string bytes(kPieceBytes, '\0');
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

// Sends those pieces of the checkpoint's replay that are not among the `sent`.
absl::Status SendReplay(const std::filesystem::path& path, std::set<int64_t>& sent,
                        Sending& sending) {
  const absl::StatusOr<Checkpoint> checkpoint = ReadCheckpointFile(path);
  if (!checkpoint.ok()) return absl::OkStatus();  // It goes as it is, if it is still there.
  for (const v1::ReplayIndex::Piece& piece : checkpoint->replay.index.pieces()) {
    if (sent.contains(piece.update())) continue;
    ELIGO_RETURN_IF_ERROR(sending.Copy(
        Piece::FILE_REPLAY, path.parent_path() / run_files::ReplayPieceName(piece.update()),
        piece.update()));
    sent.insert(piece.update());
  }
  return absl::OkStatus();
}

// The newest two: one to resume from, and one to fall back to. A running job goes on removing them,
// so if both vanish, newer ones have come.
absl::Status SendCheckpoints(const RunFolder& run, bool with_replay, Sending& sending) {
  std::set<int64_t> pieces;
  for (bool sent = false; !sent;) {
    const auto checkpoints = run.Checkpoints();
    for (const auto& [update, path] : checkpoints | std::views::reverse | std::views::take(2)) {
      absl::Status status = with_replay ? SendReplay(path, pieces, sending) : absl::OkStatus();
      // If a piece is lost for good, the checkpoint that names it still says which.
      if (status.ok() || (absl::IsNotFound(status) && checkpoints == run.Checkpoints())) {
        status = sending.Copy(Piece::FILE_CHECKPOINT, path, update);
      }
      if (!status.ok() && !absl::IsNotFound(status)) return status;
      sent |= status.ok();
    }
    sent |= checkpoints == run.Checkpoints();
  }
  return absl::OkStatus();
}

absl::Status SendCurves(const Database& database, const v1::Job& job, const v1::JobSpec& spec,
                        Sending& sending) {
  ELIGO_ASSIGN_OR_RETURN(const CsvFiles curves, ReadCurves(database, job.job_id()));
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

}  // namespace

absl::Status JobApi::Download(const std::string& job_id,
                              const std::function<bool(const Piece&)>& write) const {
  const Database& database = state_.database();
  ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database.Job(job_id));
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, database.Spec(job_id));
  const RunFolder run = state_.Run(job);
  Sending sending(write);
  const auto send = [&]() -> absl::Status {
    ELIGO_RETURN_IF_ERROR(sending.Text(Piece::FILE_JOB, FormatRunJob(spec)));
    if (spec.model().has_init_from()) {
      ELIGO_ASSIGN_OR_RETURN(const auto init, state_.FindUpload(job.owner(), "model.init_from",
                                                                spec.model().init_from()));
      ELIGO_RETURN_IF_ERROR(sending.Copy(Piece::FILE_INIT, init));
    }
    if (spec.model().has_weights()) {
      ELIGO_RETURN_IF_ERROR(sending.Copy(Piece::FILE_WEIGHTS, run.path() / run_files::kWeights));
    }
    if (spec.imitation().has_demonstrations()) {
      ELIGO_RETURN_IF_ERROR(
          sending.Copy(Piece::FILE_DEMONSTRATIONS, run.path() / run_files::kDemonstrations));
    }
    if (!spec.env().code().empty()) {
      ELIGO_RETURN_IF_ERROR(sending.Copy(Piece::FILE_CODE, run.path() / run_files::kCode));
    }
    const bool published = !job.parameters_sha256().empty();
    for (const auto& [file, name] :
         {std::pair<Piece::File, const char*>(Piece::FILE_POLICY, run_files::kPolicy),
          {Piece::FILE_BEST, run_files::kBest}}) {
      const absl::Status status = sending.Copy(file, run.path() / name);
      if (published || !absl::IsNotFound(status)) ELIGO_RETURN_IF_ERROR(status);
    }
    ELIGO_RETURN_IF_ERROR(SendCheckpoints(run, spec.has_sac(), sending));
    return SendCurves(database, job, spec, sending);
  };
  const absl::Status sent = send();
  if (absl::IsNotFound(database.Job(job_id).status())) {
    return absl::NotFoundError(absl::StrCat("job ", job_id, " was deleted during the download"));
  }
  return absl::IsNotFound(sent) ? absl::DataLossError(sent.message()) : sent;
}

}  // namespace eligo
