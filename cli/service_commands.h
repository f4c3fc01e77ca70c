// The commands that run the service or talk to it (docs/service.md). Each returns the exit status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "core/rpc/endpoint.h"

namespace eligo::cli {

// The paths of PEM files; empty where none was given.
struct TlsArguments {
  std::string certificate;
  std::string key;
  std::string ca;
};

struct ConnectArguments {
  std::string server = kDefaultAddress;
  std::string token_file;
  TlsArguments tls;
  bool private_network = false;
  double keepalive_seconds = 10;
  double reconnect_seconds = 1;
};

// As a metrics address, none.
inline constexpr char kOff[] = "off";

struct ServerArguments {
  std::string state_dir;
  std::string listen = kDefaultAddress;
  std::string metrics_listen = "127.0.0.1:9470";
  std::string token_file;
  std::string worker_token_file;
  std::string users_file;
  bool insecure = false;
  bool private_network = false;
  TlsArguments tls;
  int64_t memory_bytes = 0;  // 0 is most of what may be used.
  double worker_timeout_seconds = 10;
  double nccl_timeout_seconds = 60;
  int64_t nccl_min_bytes = 4 << 20;
  bool always_spread = false;
};
int RunServer(const ServerArguments& arguments);

struct WorkerArguments {
  std::string name;
  std::string device = "cpu";
  std::string metrics_listen = kOff;
  int threads = 0;           // 0 is as many as may be used.
  int64_t memory_bytes = 0;  // 0 is most of what may be used.
  EnvAccess access;
};
int RunWorker(const ConnectArguments& connect, const WorkerArguments& arguments);

// Each client command reads those that it has flags for.
struct ClientArguments {
  ConnectArguments connect;
  std::string job_id;
  JobArguments job;
  std::string request_id;
  bool wait = false;
  size_t limit = SIZE_MAX;
  int64_t after = 0;
  std::string out;
  int priority = 0;
  std::vector<std::string> tags;  // To give a job, or to look for.
  std::vector<std::string> states;
  std::string owner;
  bool follow = false;
};

enum class ClientCommand {
  kSubmit,
  kJobs,
  kWorkers,
  kStatus,
  kWatch,
  kWait,
  kPause,
  kResume,
  kCancel,
  kDelete,
  kDownload,
  kLogs,
};
int RunClient(ClientCommand command, const ClientArguments& arguments, bool json);

struct SweepArguments {
  JobArguments job;
  std::vector<std::string> variations;
  int seeds = 3;
  std::string out;
  bool events = false;
  // For runs on this machine.
  int threads = 0;
  std::string device;
  EnvAccess access = {.allowed = {"*", "code:*"}};
  // For runs on a service.
  ConnectArguments connect = {.server = ""};
  int priority = 0;
  std::vector<std::string> tags;
};
int Sweep(const SweepArguments& arguments, bool json);

}  // namespace eligo::cli
