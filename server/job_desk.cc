#include "server/job_desk.h"

#include <fcntl.h>
#include <google/protobuf/util/message_differencer.h>

#include <chrono>
#include <ranges>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/chunks.h"
#include "core/job/resolve.h"
#include "core/job_status.h"
#include "core/report/report.h"
#include "core/run_files.h"
#include "core/status_macros.h"
#include "server/new_job.h"

namespace eligo {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;
constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
constexpr size_t kMaxPageBytes = size_t{3} << 20;  // Any gRPC client takes 4 MiB.
constexpr auto kWishPatience = std::chrono::seconds(10);
constexpr absl::Duration kPoll = absl::Milliseconds(250);

using Piece = v1::DownloadRunResponse;

absl::Status Gone() { return absl::CancelledError("the call was cancelled"); }

// Cuts files into a download's messages.
class Sending {
 public:
  explicit Sending(const std::function<bool(const Piece&)>& write) : write_(write) {}

  absl::Status Text(Piece::File file, std::string_view text, int64_t update = 0) {
    for (; !text.empty(); text.remove_prefix(piece_.data().size())) {
      piece_.set_file(file);
      piece_.set_update(update);
      piece_.set_data(text.substr(0, kChunkBytes));
      if (!write_(piece_)) return Gone();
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

}  // namespace

absl::Status JobDesk::Reopen() {
  ELIGO_ASSIGN_OR_RETURN(std::vector<event::JobAdded> jobs, state_.database().Unfinished());
  for (event::JobAdded& job : jobs) host_.Post(std::move(job));
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobDesk::Submit(const v1::SubmitJobRequest& request) {
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("request_id is longer than the limit of ", kMaxRequestIdBytes, " bytes"));
  }
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, ResolveJob(request.spec()));

  const std::scoped_lock lock(changes_);
  ELIGO_ASSIGN_OR_RETURN(const auto earlier, state_.database().FindRequest(request.request_id()));
  if (earlier) {
    ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec before, Spec(*earlier));
    if (google::protobuf::util::MessageDifferencer::Equals(before, spec)) return Get(*earlier);
    return absl::AlreadyExistsError(
        absl::StrCat("that request id belongs to job ", *earlier, ", which has another spec"));
  }
  if (host_.UnfinishedJobs() >= kMaxUnfinishedJobs) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is at its limit of ",
                                                     Plural(kMaxUnfinishedJobs, "unfinished job")));
  }
  if (spec.model().has_init_from()) {
    ELIGO_RETURN_IF_ERROR(state_.FindUpload(spec.model().init_from()).status());
  }
  const event::JobAdded added = NewJob(spec);
  ELIGO_RETURN_IF_ERROR(state_.database().Insert(added.job, spec, request.request_id()));
  host_.Post(added);
  return host_.Status(added.job.job_id()).value_or(added.job);
}

absl::StatusOr<v1::Job> JobDesk::Get(const std::string& job_id) const {
  if (std::optional<v1::Job> live = host_.Status(job_id)) return *std::move(live);
  return state_.database().Job(job_id);
}

absl::StatusOr<v1::JobSpec> JobDesk::Spec(const std::string& job_id) const {
  return state_.database().Spec(job_id);
}

absl::StatusOr<v1::ListJobsResponse> JobDesk::List(const v1::ListJobsRequest& request) const {
  if (request.page_size() < 0) return absl::InvalidArgumentError("page_size is negative");
  int64_t from = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &from) || from < 1)) {
    return absl::InvalidArgumentError("page_token is not one that ListJobs returned");
  }
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  ELIGO_ASSIGN_OR_RETURN(auto rows, state_.database().List(from, size + 1));
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (auto& [number, stored] : rows) {
    if (page.jobs_size() == size || bytes > kMaxPageBytes) {
      page.set_next_page_token(absl::StrCat(number));
      break;
    }
    v1::Job& job = *page.add_jobs() = std::move(stored);
    if (!IsFinal(job.state())) job = host_.Status(job.job_id()).value_or(job);
    bytes += job.ByteSizeLong();
  }
  return page;
}

absl::StatusOr<v1::Job> JobDesk::SetWish(const std::string& job_id, Wish wish,
                                         const Wanted& wanted) {
  {
    const std::scoped_lock lock(changes_);
    ELIGO_RETURN_IF_ERROR(state_.database().SetWish(job_id, wish));
    host_.Post(event::WishChanged{job_id, wish});
  }
  const auto deadline = std::chrono::steady_clock::now() + kWishPatience;
  for (uint64_t version = 0;; host_.AwaitRecord(version, kPoll)) {
    ELIGO_ASSIGN_OR_RETURN(v1::Job job, Get(job_id));
    const bool granted = wish == Wish::kRun || IsFinal(job.state()) ||
                         (wish == Wish::kPause && job.state() == v1::JOB_STATE_PAUSED);
    if (granted || !wanted() || std::chrono::steady_clock::now() > deadline) return job;
  }
}

absl::StatusOr<std::string> JobDesk::Upload(
    const std::function<absl::StatusOr<std::string>()>& next) {
  {
    const std::scoped_lock lock(changes_);
    ELIGO_RETURN_IF_ERROR(state_.SweepUploads());
  }
  return state_.Upload(next);
}

absl::Status JobDesk::Watch(const v1::WatchJobRequest& request, const Wanted& wanted,
                            const std::function<bool(const v1::WatchJobResponse&)>& write) const {
  const Database& database = state_.database();
  v1::WatchJobResponse response;
  response.mutable_event()->set_sequence(request.after_sequence());
  for (uint64_t version = 0; wanted();) {
    // Read first: a job's last events are stored together with its final state.
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database.Job(request.job_id()));
    ELIGO_ASSIGN_OR_RETURN(auto events, database.Events(job.job_id(), response.event().sequence()));
    for (v1::JobEvent& event : events) {
      *response.mutable_event() = std::move(event);
      if (!write(response)) return Gone();
    }
    if (!events.empty()) continue;
    if (IsFinal(job.state()) || request.history_only()) return absl::OkStatus();
    host_.AwaitRecord(version, kPoll);
  }
  return Gone();
}

absl::Status JobDesk::Download(const std::string& job_id,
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
    ELIGO_ASSIGN_OR_RETURN(const auto init, state_.FindUpload(spec.model().init_from()));
    ELIGO_RETURN_IF_ERROR(open(Piece::FILE_INIT, init));
  }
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
  std::string rows = ProgressHeader();
  int64_t steps = 0;
  for (int64_t after = 0;;) {
    ELIGO_ASSIGN_OR_RETURN(const auto events, database.Events(job_id, after));
    if (events.empty()) break;
    for (const v1::JobEvent& event : events) {
      // A recovery between two pages repeats some steps.
      if (event.progress().steps() <= steps) continue;
      steps = event.progress().steps();
      rows += ProgressRow(event.progress());
    }
    after = events.back().sequence();
  }
  ELIGO_RETURN_IF_ERROR(sending.Text(Piece::FILE_PROGRESS, rows));
  ReportedRun reported{.spec = spec, .status = job};
  ELIGO_ASSIGN_OR_RETURN(reported.curve, ParseCurve(rows, run_files::kProgress));
  return sending.Text(Piece::FILE_REPORT, RenderReport({&reported, 1}));
}

}  // namespace eligo
