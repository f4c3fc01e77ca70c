// The commands of the `eligo` program (docs/commands.md). Each returns the exit status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "worker/envs/access.h"

namespace eligo::cli {

enum ExitStatus {
  kDone = 0,
  kJobFailed = 1,
  kBadInput = 2,
  kUnreachable = 3,
  kInterrupted = 130,
};

struct JobArguments {
  std::string path;  // "-" is standard input.
  std::vector<std::string> overrides;
};

struct TrainArguments {
  JobArguments job;
  std::string out;
  int threads = 0;  // 0 is as many as may be used.
  bool resume = false;
  bool events = false;
  int acknowledgements = -1;  // A file descriptor, if there is one.
  std::string device;         // Empty is what the job needs.
  EnvAccess access = {.allowed = {"*", "code:*"}};
};
int Train(const TrainArguments& arguments, bool json);

struct CheckArguments {
  JobArguments job;
  bool dot = false;
  bool spaces = false;
  std::string device;
  EnvAccess access = {.allowed = {"*", "code:*"}};
};
int Check(const CheckArguments& arguments, bool json);

int ListEnvs(bool json);

struct EvalArguments {
  std::string policy;
  int episodes = 100;
  uint64_t seed = 0;
  bool sample = false;
  std::vector<std::string> overrides;
  int envs = 0;  // 0 is the default, here and for the next.
  int64_t max_episode_steps = 0;
  std::string episodes_csv;
  std::string opponent;
  std::string opponent_code;
  EnvAccess access;
};
int Eval(const EvalArguments& arguments, bool json);

struct ExportArguments {
  std::string policy;
  std::string onnx;
  bool parts = false;
  std::string role;
};
int Export(const ExportArguments& arguments, bool json);

int Inspect(const std::string& run, bool json);

struct ReportArguments {
  std::vector<std::string> runs;
  std::string out = "report.html";
};
int Report(const ReportArguments& arguments, bool json);

}  // namespace eligo::cli
