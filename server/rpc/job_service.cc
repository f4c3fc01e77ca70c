#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "eligo/v1/job_service.grpc.pb.h"
#include "server/rpc/gate.h"
#include "server/rpc/services.h"

namespace eligo {
namespace {

constexpr int kMaxClientStreams = 512;
constexpr int kMaxOverrides = 256;
constexpr size_t kMaxOverrideBytes = size_t{64} << 10;

using Context = grpc::ServerContext;

class JobService final : public v1::JobService::Service {
 public:
  JobService(JobApi& api, const std::string& token)
      : api_(api), gate_("client", token, kMaxClientStreams) {}

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return Call(context, [&] { return Store(api_.Submit(*request), response->mutable_job()); });
  }

  grpc::Status ParseJob(Context* context, const v1::ParseJobRequest* request,
                        v1::ParseJobResponse* response) override {
    return Call(context, [&] {
      if (request->ByteSizeLong() > kMaxJobBytes + kMaxOverrideBytes ||
          request->overrides_size() > kMaxOverrides) {
        return absl::InvalidArgumentError(absl::StrCat(
            "a job is limited to ", FormatBytes(kMaxJobBytes), ", and its overrides to ",
            kMaxOverrides, " of ", FormatBytes(kMaxOverrideBytes), " in all"));
      }
      const std::vector<std::string> overrides(request->overrides().begin(),
                                               request->overrides().end());
      const std::string label = request->label().empty() ? "job" : Printable(request->label(), 256);
      return Store(eligo::ParseJob(request->text(), label, overrides), response->mutable_spec());
    });
  }

  grpc::Status GetJob(Context* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    return Call(context, [&] {
      ELIGO_RETURN_IF_ERROR(Store(api_.Get(request->job_id()), response->mutable_job()));
      absl::Status read = Store(api_.Spec(request->job_id()), response->mutable_spec());
      if (!absl::IsDataLoss(read)) return read;
      response->mutable_job()->set_warning(read.message());
      return absl::OkStatus();
    });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Call(context, [&] { return Store(api_.List(*request), response); });
  }

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return Stream(context, [&] {
      return api_.Watch(*request, Wanted(context),
                        [&](const auto& event) { return writer->Write(event); });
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
    return Call(context, [&] { return api_.Delete(request->job_id()); });
  }

  grpc::Status UploadFile(Context* context, grpc::ServerReader<v1::UploadFileRequest>* reader,
                          v1::UploadFileResponse* response) override {
    const auto next = [&]() -> absl::StatusOr<std::string> {
      for (v1::UploadFileRequest piece; reader->Read(&piece);) {
        if (!piece.data().empty()) return std::move(*piece.mutable_data());
      }
      if (context->IsCancelled()) return absl::CancelledError("the upload was cut off");
      return "";
    };
    return Stream(context, [&] { return Store(api_.Upload(next), response->mutable_sha256()); });
  }

  grpc::Status DownloadRun(Context* context, const v1::DownloadRunRequest* request,
                           grpc::ServerWriter<v1::DownloadRunResponse>* writer) override {
    return Stream(context, [&] {
      return api_.Download(request->job_id(),
                           [&](const auto& piece) { return writer->Write(piece); });
    });
  }

  grpc::Status ListWorkers(Context* context, const v1::ListWorkersRequest* /*request*/,
                           v1::ListWorkersResponse* response) override {
    return Call(context, [&] {
      for (v1::Worker& worker : api_.Workers()) *response->add_workers() = std::move(worker);
      return absl::OkStatus();
    });
  }

 private:
  template <typename T>
  static absl::Status Store(absl::StatusOr<T> result, T* place) {
    ELIGO_ASSIGN_OR_RETURN(*place, std::move(result));
    return absl::OkStatus();
  }

  static JobApi::Wanted Wanted(Context* context) {
    return [context] { return !context->IsCancelled(); };
  }

  grpc::Status Call(Context* context, absl::FunctionRef<absl::Status()> work) const {
    const absl::Status admitted = gate_.Admit(*context);
    return ToGrpc(admitted.ok() ? work() : admitted);
  }

  grpc::Status Stream(Context* context, absl::FunctionRef<absl::Status()> work) {
    const absl::StatusOr<Gate::Pass> pass = gate_.AdmitStream(*context);
    return ToGrpc(pass.ok() ? work() : pass.status());
  }

  grpc::Status SetDesiredState(Context* context, const std::string& job_id, DesiredState desired,
                               v1::Job* job) {
    return Call(context,
                [&] { return Store(api_.SetDesiredState(job_id, desired, Wanted(context)), job); });
  }

  JobApi& api_;
  Gate gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(JobApi& api, const std::string& token) {
  return std::make_unique<JobService>(api, token);
}

}  // namespace eligo
