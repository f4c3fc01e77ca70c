#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "eligo/v1/job_service.grpc.pb.h"
#include "server/rpc/gate.h"
#include "server/rpc/services.h"

namespace eligo {
namespace {

constexpr int kMaxOverrides = 256;
constexpr size_t kMaxOverrideBytes = size_t{64} << 10;

using Context = grpc::ServerContext;

// Any of these texts may quote an exception, which may quote the job's options or code.
constexpr char kPrivate[] = "only the job's owner and administrators may read this";

void HideTexts(v1::Job& job) {
  if (job.has_error()) job.set_error(kPrivate);
  if (job.has_inexact_reason()) job.set_inexact_reason(kPrivate);
  job.clear_warning();
  // The coordinator's own words come first, and what a worker said follows a semicolon or a colon.
  if (const std::string& reason = job.waiting_reason(); !reason.empty()) {
    job.set_waiting_reason(reason.substr(0, reason.find_first_of(";:\n")));
  }
}

void HideTexts(v1::JobEvent& event) {
  if (event.has_status()) HideTexts(*event.mutable_status());
  if (event.has_notice()) event.set_notice(kPrivate);
  if (event.has_recovery()) event.mutable_recovery()->set_reason(kPrivate);
}

// Each method names who may call it: any user, or those who control the job that it is about.
class JobService final : public v1::JobService::Service {
 public:
  JobService(JobApi& api, Gate& gate) : api_(api), gate_(gate) {}

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return Call(context, AnyUser(), [&](const User& caller) {
      return Store(api_.Submit(*request, caller), response->mutable_job());
    });
  }

  grpc::Status ParseJob(Context* context, const v1::ParseJobRequest* request,
                        v1::ParseJobResponse* response) override {
    const std::string& resumed_id = request->resumed_job_id();
    const Rule rule = resumed_id.empty() ? AnyUser() : InControlOf(resumed_id);
    return Call(context, rule, [&](const User& /*caller*/) {
      if (request->ByteSizeLong() > kMaxJobBytes + kMaxOverrideBytes ||
          request->overrides_size() > kMaxOverrides) {
        return absl::InvalidArgumentError(absl::StrCat(
            "a job is limited to ", FormatBytes(kMaxJobBytes), ", and its overrides to ",
            kMaxOverrides, " of ", FormatBytes(kMaxOverrideBytes), " in all"));
      }
      const std::vector<std::string> overrides(request->overrides().begin(),
                                               request->overrides().end());
      const std::string label = request->label().empty() ? "job" : Printable(request->label(), 256);
      std::optional<v1::JobSpec> resumed;
      if (!resumed_id.empty()) {
        ELIGO_ASSIGN_OR_RETURN(resumed, api_.Spec(resumed_id));
      }
      return Store(
          eligo::ParseJob(request->text(), label, overrides, resumed ? &*resumed : nullptr),
          response->mutable_spec());
    });
  }

  grpc::Status GetJob(Context* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    return Call(context, AnyUser(), [&](const User& caller) {
      ELIGO_RETURN_IF_ERROR(Store(api_.Get(request->job_id()), response->mutable_job()));
      if (!caller.Controls(response->job())) {
        HideTexts(*response->mutable_job());
        return absl::OkStatus();
      }
      absl::Status read = Store(api_.Spec(request->job_id()), response->mutable_spec());
      if (!absl::IsDataLoss(read)) return read;
      response->mutable_job()->set_warning(read.message());
      return absl::OkStatus();
    });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Call(context, AnyUser(), [&](const User& caller) {
      ELIGO_RETURN_IF_ERROR(Store(api_.List(*request), response));
      response->set_caller(caller.name);
      for (v1::Job& job : *response->mutable_jobs()) {
        if (!caller.Controls(job)) HideTexts(job);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return Stream(context, AnyUser(), [&](const User& caller, const JobApi::Wanted& wanted) {
      ELIGO_ASSIGN_OR_RETURN(const v1::Job job, api_.Get(request->job_id()));
      return api_.Watch(*request, wanted, [&](v1::WatchJobResponse response) {
        if (!caller.Controls(job)) HideTexts(*response.mutable_event());
        return writer->Write(response);
      });
    });
  }

  grpc::Status PauseJob(Context* context, const v1::PauseJobRequest* request,
                        v1::PauseJobResponse* response) override {
    return SetDesiredState(context, request->job_id(), DesiredState::kPause,
                           response->mutable_job());
  }

  grpc::Status ResumeJob(Context* context, const v1::ResumeJobRequest* request,
                         v1::ResumeJobResponse* response) override {
    return SetDesiredState(context, request->job_id(), DesiredState::kRun, response->mutable_job());
  }

  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return SetDesiredState(context, request->job_id(), DesiredState::kCancel,
                           response->mutable_job());
  }

  grpc::Status DeleteJob(Context* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse* /*response*/) override {
    return Call(context, InControlOf(request->job_id()),
                [&](const User& /*caller*/) { return api_.Delete(request->job_id()); });
  }

  grpc::Status UploadFile(Context* context, grpc::ServerReader<v1::UploadFileRequest>* reader,
                          v1::UploadFileResponse* response) override {
    return Stream(context, AnyUser(), [&](const User& caller, const JobApi::Wanted& wanted) {
      const auto next = [&]() -> absl::StatusOr<std::string> {
        v1::UploadFileRequest piece;
        while (piece.data().empty() && reader->Read(&piece)) {
        }
        if (!wanted()) return absl::CancelledError("the upload was cut off");
        return std::move(*piece.mutable_data());
      };
      return Store(api_.Upload(caller, next), response->mutable_sha256());
    });
  }

  grpc::Status DownloadRun(Context* context, const v1::DownloadRunRequest* request,
                           grpc::ServerWriter<v1::DownloadRunResponse>* writer) override {
    return Stream(context, InControlOf(request->job_id()),
                  [&](const User& /*caller*/, const JobApi::Wanted& wanted) {
                    return api_.Download(request->job_id(), [&](const auto& piece) {
                      return wanted() && writer->Write(piece);
                    });
                  });
  }

  grpc::Status ReadLogs(Context* context, const v1::ReadLogsRequest* request,
                        grpc::ServerWriter<v1::ReadLogsResponse>* writer) override {
    return Stream(context, InControlOf(request->job_id()),
                  [&](const User& /*caller*/, const JobApi::Wanted& wanted) {
                    return api_.ReadLogs(*request, wanted,
                                         [&](const auto& piece) { return writer->Write(piece); });
                  });
  }

  grpc::Status ListWorkers(Context* context, const v1::ListWorkersRequest* /*request*/,
                           v1::ListWorkersResponse* response) override {
    return Call(context, AnyUser(), [&](const User& /*caller*/) {
      for (v1::Worker& worker : api_.Workers()) *response->add_workers() = std::move(worker);
      return absl::OkStatus();
    });
  }

 private:
  using Rule = std::function<absl::Status(const User&)>;

  static Rule AnyUser() {
    return [](const User& /*caller*/) { return absl::OkStatus(); };
  }

  // An owner never changes, so the job is looked up once.
  Rule InControlOf(const std::string& job_id) const {
    return [this, job_id, job = std::optional<v1::Job>()](const User& caller) mutable {
      if (caller.admin) return absl::OkStatus();
      if (!job) {
        ELIGO_ASSIGN_OR_RETURN(job, api_.Get(job_id));
      }
      if (caller.Controls(*job)) return absl::OkStatus();
      return absl::PermissionDeniedError(absl::StrCat(
          "access denied: job ", job_id, " is ", job->owner(), "'s, and you are ", caller.name));
    };
  }

  template <typename T>
  static absl::Status Store(absl::StatusOr<T> result, T* place) {
    ELIGO_ASSIGN_OR_RETURN(*place, std::move(result));
    return absl::OkStatus();
  }

  absl::StatusOr<User> Authorize(const Context& context, const Rule& rule) const {
    ELIGO_ASSIGN_OR_RETURN(User caller, gate_.Admit(context));
    ELIGO_RETURN_IF_ERROR(rule(caller));
    return caller;
  }

  grpc::Status Call(Context* context, const Rule& rule,
                    absl::FunctionRef<absl::Status(const User&)> work) const {
    const absl::StatusOr<User> caller = Authorize(*context, rule);
    return ToGrpc(caller.ok() ? work(*caller) : caller.status());
  }

  // The rule is asked again and again, so that a stream ends once its caller has lost the right.
  grpc::Status Stream(Context* context, const Rule& rule,
                      absl::FunctionRef<absl::Status(const User&, const JobApi::Wanted&)> work) {
    return Call(context, rule, [&](const User& caller) {
      ELIGO_ASSIGN_OR_RETURN(const Gate::Pass pass, gate_.AdmitStream(*context));
      absl::Status denied;
      const absl::Status done = work(caller, [&] {
        denied.Update(Authorize(*context, rule).status());
        return denied.ok() && !context->IsCancelled();
      });
      return denied.ok() ? done : denied;
    });
  }

  grpc::Status SetDesiredState(Context* context, const std::string& job_id, DesiredState desired,
                               v1::Job* job) {
    return Call(context, InControlOf(job_id), [&](const User& /*caller*/) {
      const auto wanted = [context] { return !context->IsCancelled(); };
      return Store(api_.SetDesiredState(job_id, desired, wanted), job);
    });
  }

  JobApi& api_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(JobApi& api, Gate& gate) {
  return std::make_unique<JobService>(api, gate);
}

}  // namespace eligo
