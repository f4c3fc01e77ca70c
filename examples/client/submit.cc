// Trains CartPole on a coordinator, and downloads the run: submit HOST:PORT FOLDER
#include <eligo/client.h>

#include <iostream>

namespace {

absl::Status Train(const eligo::Client& client, const char* folder) {
  eligo::v1::JobSpec spec;
  spec.mutable_env()->set_builtin("CartPole-v1");
  spec.mutable_stop()->set_steps(20'480);

  absl::StatusOr<eligo::v1::Job> job = client.Submit(spec);
  if (job.ok()) job = client.Wait(job->job_id());
  if (!job.ok()) return job.status();
  if (job->has_error()) return absl::AbortedError(job->error());
  std::cout << job->steps() << " steps, mean return " << job->mean_return() << "\n";
  return client.Download(job->job_id(), folder);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) {
    std::cerr << "usage: submit HOST:PORT FOLDER\n";
    return 2;
  }
  const absl::Status status = Train(eligo::Client({.address = words[1]}), words[2]);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
