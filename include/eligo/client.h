#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "eligo/endpoint.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/status.pb.h"

namespace eligo {

struct SubmitOptions {
  std::string request_id;  // Random if it is empty.
  int priority = 0;        // Higher takes slots first.
  std::vector<std::string> tags;
};

// A part that is empty lets any job pass.
struct JobFilter {
  std::vector<std::string> tags;     // It has all of these.
  std::vector<v1::JobState> states;  // It is in one of these.
  std::string owner;
};

// The job API of a coordinator (proto/eligo/v1/job_service.proto), whose status codes it returns.
// Thread-safe, and cheap to copy. It connects at the first call.
//
//   const eligo::Client client({.address = "127.0.0.1:7470"});
//   const auto job = client.Submit(spec);
//   const auto result = client.Wait(job->job_id());
class Client {
 public:
  // How long Watch and Wait go on dialling a coordinator that has gone away.
  static constexpr absl::Duration kDefaultPatience = absl::Minutes(15);

  explicit Client(Endpoint endpoint);

  // Tries a few times under one request id, so that a lost answer makes no second job. The id is
  // random unless one is given.
  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec, std::string request_id = "") const;
  absl::StatusOr<v1::Job> SubmitWith(const v1::JobSpec& spec, SubmitOptions options) const;
  // Returns the SHA-256 that `model.init_from` or `env.code` takes.
  absl::StatusOr<std::string> Upload(std::string_view contents) const;

  absl::StatusOr<v1::Job> Get(const std::string& job_id) const;
  absl::StatusOr<v1::JobSpec> GetSpec(const std::string& job_id) const;
  // Newest first, from as many pages as it takes.
  absl::StatusOr<std::vector<v1::Job>> List(size_t limit = SIZE_MAX) const;
  absl::StatusOr<std::vector<v1::Job>> Find(const JobFilter& filter, size_t limit = SIZE_MAX) const;
  absl::StatusOr<std::vector<v1::Worker>> Workers() const;

  // Calls back with each event after that sequence number, once and in order, until the job is
  // over. It goes on through restarts of a coordinator that it has reached once.
  absl::Status Watch(const std::string& job_id,
                     const std::function<void(const v1::JobEvent&)>& on_event,
                     int64_t after_sequence = 0, absl::Duration patience = kDefaultPatience) const;
  // Returns the job once it is over, whether it succeeded or not.
  absl::StatusOr<v1::Job> Wait(const std::string& job_id,
                               const std::function<void(const v1::JobEvent&)>& on_event = {},
                               absl::Duration patience = kDefaultPatience) const;

  // Calls back with the last 1 MiB that the job's environments have printed. To `follow` is to go
  // on as Watch does.
  absl::Status ReadLogs(const std::string& job_id,
                        const std::function<void(std::string_view)>& on_text, bool follow = false,
                        absl::Duration patience = kDefaultPatience) const;

  absl::StatusOr<v1::Job> Pause(const std::string& job_id) const;
  absl::StatusOr<v1::Job> Resume(const std::string& job_id) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& job_id) const;
  absl::Status Delete(const std::string& job_id) const;

  // Fetches the run folder into one that is new or empty. If that fails, no file of it is left.
  absl::Status Download(const std::string& job_id, const std::filesystem::path& folder) const;

 private:
  struct Connection;
  std::shared_ptr<const Connection> connection_;
};

}  // namespace eligo
