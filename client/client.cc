#include "eligo/client.h"

#include <algorithm>
#include <format>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/run_writer.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/protocol/chunks.h"
#include "core/protocol/tags.h"
#include "core/rpc/channel.h"
#include "eligo/v1/job_service.grpc.pb.h"

namespace eligo {
namespace {

using Stub = v1::JobService::Stub;

constexpr auto kCallTimeout = std::chrono::seconds(30);
constexpr int kSubmitAttempts = 3;

// A coordinator that shuts down cancels its calls.
bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

}  // namespace

struct Client::Connection {
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) const {
    ELIGO_RETURN_IF_ERROR(CheckTokenIsSafe(endpoint));
    grpc::ClientContext context;
    Authorize(endpoint, context);
    context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
    Response response;
    ELIGO_RETURN_IF_ERROR(FromGrpc((*stub.*method)(&context, request, &response), endpoint));
    return response;
  }

  // For the calls whose request is a job's id.
  template <typename Request, typename Response>
  absl::StatusOr<Response> About(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const std::string& job_id) const {
    return Call(method, Naming<Request>(job_id));
  }

  template <typename Method>
  absl::StatusOr<v1::Job> JobFrom(Method method, const std::string& job_id) const {
    ELIGO_ASSIGN_OR_RETURN(auto response, About(method, job_id));
    return std::move(*response.mutable_job());
  }

  template <typename Request>
  static Request Naming(const std::string& job_id) {
    Request request;
    request.set_job_id(Printable(job_id));  // Protobuf takes only valid UTF-8.
    return request;
  }

  // Reads a stream about a job, and goes on through restarts of a coordinator that it has reached.
  // `take` moves the request on past each response.
  template <typename Request, typename Response>
  absl::Status Follow(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                          grpc::ClientContext*, const Request&),
                      const Request& request, absl::Duration patience, const auto& take) const {
    ELIGO_RETURN_IF_ERROR(About(&Stub::GetJob, request.job_id()).status());
    while (true) {
      grpc::ClientContext context;
      Authorize(endpoint, context);
      const auto reader = (*stub.*method)(&context, request);
      for (Response response; reader->Read(&response);) take(response);
      absl::Status status = FromGrpc(reader->Finish(), endpoint);
      if (!MayPass(status)) return status;
      for (const absl::Time deadline = absl::Now() + patience;
           MayPass(status) && absl::Now() < deadline;) {
        absl::SleepFor(endpoint.reconnect);
        status = About(&Stub::GetJob, request.job_id()).status();
      }
      ELIGO_RETURN_IF_ERROR(status);
    }
  }

  Endpoint endpoint;
  std::unique_ptr<Stub> stub;
};

Client::Client(Endpoint endpoint) {
  std::unique_ptr<Stub> stub = v1::JobService::NewStub(Dial(endpoint));
  connection_ = std::make_shared<Connection>(std::move(endpoint), std::move(stub));
}

absl::StatusOr<v1::Job> Client::Submit(const v1::JobSpec& spec, std::string request_id) const {
  return SubmitWith(spec, {.request_id = std::move(request_id)});
}

absl::StatusOr<v1::Job> Client::SubmitWith(const v1::JobSpec& spec, SubmitOptions options) const {
  if (options.request_id.empty()) {
    std::random_device random;
    options.request_id =
        std::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  }
  v1::SubmitJobRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(std::move(options.request_id));
  request.set_priority(options.priority);
  ELIGO_RETURN_IF_ERROR(CheckTags(options.tags));
  request.mutable_tags()->Assign(options.tags.begin(), options.tags.end());
  for (int attempt = 1;; ++attempt) {
    const auto response = connection_->Call(&Stub::SubmitJob, request);
    if (response.ok()) return response->job();
    if (attempt == kSubmitAttempts || !MayPass(response.status())) return response.status();
    absl::SleepFor(connection_->endpoint.reconnect);
  }
}

absl::StatusOr<std::string> Client::Upload(std::string_view contents) const {
  ELIGO_RETURN_IF_ERROR(CheckTokenIsSafe(connection_->endpoint));
  grpc::ClientContext context;
  Authorize(connection_->endpoint, context);
  v1::UploadFileResponse response;
  const auto writer = connection_->stub->UploadFile(&context, &response);
  for (v1::UploadFileRequest piece; !contents.empty();
       contents.remove_prefix(piece.data().size())) {
    piece.set_data(contents.substr(0, kChunkBytes));
    if (!writer->Write(piece)) break;
  }
  writer->WritesDone();
  ELIGO_RETURN_IF_ERROR(FromGrpc(writer->Finish(), connection_->endpoint));
  return response.sha256();
}

absl::StatusOr<v1::Job> Client::Get(const std::string& job_id) const {
  return connection_->JobFrom(&Stub::GetJob, job_id);
}

absl::StatusOr<v1::JobSpec> Client::GetSpec(const std::string& job_id) const {
  ELIGO_ASSIGN_OR_RETURN(const auto response, connection_->About(&Stub::GetJob, job_id));
  if (response.has_spec()) return response.spec();
  return absl::PermissionDeniedError(absl::StrCat("access denied: job ", response.job().job_id(),
                                                  " is ", response.job().owner(), "'s"));
}

absl::StatusOr<std::vector<v1::Job>> Client::List(size_t limit) const { return Find({}, limit); }

absl::StatusOr<std::vector<v1::Job>> Client::Find(const JobFilter& filter, size_t limit) const {
  ELIGO_RETURN_IF_ERROR(CheckTags(filter.tags));
  v1::ListJobsRequest request;
  request.mutable_tags()->Assign(filter.tags.begin(), filter.tags.end());
  request.mutable_states()->Assign(filter.states.begin(), filter.states.end());
  request.set_owner(Printable(filter.owner));
  std::vector<v1::Job> jobs;
  while (jobs.size() < limit) {
    request.set_page_size(static_cast<int>(std::min<size_t>(limit - jobs.size(), 1000)));
    ELIGO_ASSIGN_OR_RETURN(const auto page, connection_->Call(&Stub::ListJobs, request));
    jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
    if (page.next_page_token().empty()) break;
    request.set_page_token(page.next_page_token());
  }
  return jobs;
}

absl::StatusOr<std::vector<v1::Worker>> Client::Workers() const {
  ELIGO_ASSIGN_OR_RETURN(const auto response, connection_->Call(&Stub::ListWorkers, {}));
  return std::vector(response.workers().begin(), response.workers().end());
}

absl::Status Client::Watch(const std::string& job_id,
                           const std::function<void(const v1::JobEvent&)>& on_event,
                           int64_t after_sequence, absl::Duration patience) const {
  auto request = Connection::Naming<v1::WatchJobRequest>(job_id);
  request.set_after_sequence(after_sequence);
  return connection_->Follow(&Stub::WatchJob, request, patience, [&](const auto& response) {
    request.set_after_sequence(response.event().sequence());
    if (on_event) on_event(response.event());
  });
}

absl::Status Client::ReadLogs(const std::string& job_id,
                              const std::function<void(std::string_view)>& on_text, bool follow,
                              absl::Duration patience) const {
  auto request = Connection::Naming<v1::ReadLogsRequest>(job_id);
  request.set_follow(follow);
  return connection_->Follow(&Stub::ReadLogs, request, follow ? patience : absl::ZeroDuration(),
                             [&](const auto& response) {
                               request.set_offset(response.next_offset());
                               on_text(response.text());
                             });
}

absl::StatusOr<v1::Job> Client::Wait(const std::string& job_id,
                                     const std::function<void(const v1::JobEvent&)>& on_event,
                                     absl::Duration patience) const {
  v1::Job last;
  const auto follow = [&](const v1::JobEvent& event) {
    if (event.has_status()) last = event.status();
    if (on_event) on_event(event);
  };
  ELIGO_RETURN_IF_ERROR(Watch(job_id, follow, 0, patience));
  return last;
}

absl::StatusOr<v1::Job> Client::Pause(const std::string& job_id) const {
  return connection_->JobFrom(&Stub::PauseJob, job_id);
}

absl::StatusOr<v1::Job> Client::Resume(const std::string& job_id) const {
  return connection_->JobFrom(&Stub::ResumeJob, job_id);
}

absl::StatusOr<v1::Job> Client::Cancel(const std::string& job_id) const {
  return connection_->JobFrom(&Stub::CancelJob, job_id);
}

absl::Status Client::Delete(const std::string& job_id) const {
  return connection_->About(&Stub::DeleteJob, job_id).status();
}

absl::Status Client::Download(const std::string& job_id,
                              const std::filesystem::path& folder) const {
  ELIGO_RETURN_IF_ERROR(Get(job_id).status());
  RunWriter writer(folder);
  ELIGO_RETURN_IF_ERROR(writer.Begin());
  grpc::ClientContext context;
  Authorize(connection_->endpoint, context);
  const auto reader =
      connection_->stub->DownloadRun(&context, Connection::Naming<v1::DownloadRunRequest>(job_id));
  absl::Status written;
  for (v1::DownloadRunResponse piece; written.ok() && reader->Read(&piece);)
    written = writer.Add(piece);
  if (!written.ok()) context.TryCancel();
  written.Update(FromGrpc(reader->Finish(), connection_->endpoint));
  return written.ok() ? writer.Commit() : written;
}

}  // namespace eligo
