// Fills a server with jobs, or times the job API of several servers in turns. For service.py.
//
//   job_calls --fill=10000 [--cancel=true] SERVER
//   job_calls SERVER...                       prints each one's median microseconds, as JSON lines
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "eligo/client.h"

// NOLINTBEGIN: the flags' macros.
ABSL_FLAG(int, fill, 0, "Submit this many jobs");
ABSL_FLAG(bool, cancel, false, "And cancel each");
// NOLINTEND

namespace eligo {
namespace {

constexpr int kRounds = 301;
constexpr int kListed = 10;

v1::JobSpec Job() {
  v1::JobSpec spec;
  spec.mutable_env()->set_builtin("CartPole-v1");
  spec.mutable_stop()->set_steps(1000);
  return spec;
}

void Fill(const Client& client, int count) {
  for (int i = 0; i < count; ++i) {
    const std::string job_id = client.Submit(Job()).value().job_id();
    if (absl::GetFlag(FLAGS_cancel)) ABSL_CHECK_OK(client.Cancel(job_id));
  }
}

class Timing {
 public:
  explicit Timing(const std::string& address)
      : client_({.address = address}), stored_(client_.List().value()) {}

  // Leaves the server with the jobs that it had.
  void Round(int number) {
    const std::string& old = stored_[number * stored_.size() / kRounds].job_id();
    Time("status", [&] { return client_.Get(old); });
    Time("list", [&] { return client_.List(kListed); });
    const v1::Job job = Time("submit", [&] { return client_.Submit(Job()); });
    ABSL_CHECK_OK(client_.Cancel(job.job_id()));
    ABSL_CHECK_OK(client_.Delete(job.job_id()));
  }

  std::string Medians() {
    std::vector<std::string> fields = {absl::StrCat("\"jobs\": ", stored_.size())};
    for (auto& [call, times] : microseconds_) {
      std::ranges::sort(times);
      fields.push_back(absl::StrCat("\"", call, "\": ", times[times.size() / 2]));
    }
    return absl::StrCat("{", absl::StrJoin(fields, ", "), "}");
  }

 private:
  template <typename Call>
  std::invoke_result_t<Call>::value_type Time(const std::string& name, Call call) {
    const auto start = std::chrono::steady_clock::now();
    auto result = call();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    microseconds_[name].push_back(time.count());
    return std::move(result).value();
  }

  Client client_;
  std::vector<v1::Job> stored_;
  std::map<std::string, std::vector<double>> microseconds_;
};

}  // namespace
}  // namespace eligo

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  const std::vector<char*> servers = absl::ParseCommandLine(count, words);
  if (absl::GetFlag(FLAGS_fill) > 0) {
    eligo::Fill(eligo::Client({.address = servers.at(1)}), absl::GetFlag(FLAGS_fill));
    return 0;
  }
  std::vector<eligo::Timing> timings(servers.begin() + 1, servers.end());
  for (int round = 0; round < eligo::kRounds; ++round) {
    for (eligo::Timing& timing : timings) timing.Round(round);
  }
  for (eligo::Timing& timing : timings) std::cout << timing.Medians() << "\n";
}
