// The command line. This is the only file that includes its parser, which is slow to compile.
#include <openssl/crypto.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <sstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/service_commands.h"
#include "core/base/build_id.h"
#include "core/base/files.h"
#include "core/base/machine.h"
#include "core/job/limits.h"

namespace eligo::cli {
namespace {

constexpr int kMaxThreads = 4096;

// An unset shell variable must not quietly turn a token or TLS off.
std::string NotEmpty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

std::string CheckEnvPattern(const std::string& glob) {
  constexpr std::array kStarts = {
      "gymnasium:", "factory:",  "vector:", "envpool:", "pettingzoo:", "plugin:", "builtin:",
      "teacher:",   "opponent:", "code:",   "*"};
  const auto fits = [&](const char* start) { return glob.starts_with(start); };
  return std::ranges::any_of(kStarts, fits)
             ? ""
             : "it must start with " + absl::StrJoin(kStarts, " or ");
}

// The parser's own reading of a variable would drop these wherever the flag is given too.
void AllowVariablesPatterns(EnvAccess& access) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread yet.
  const char* variable = std::getenv("ELIGO_ALLOW_ENV");
  std::istringstream words(variable == nullptr ? "" : variable);
  for (std::string glob; words >> glob;) {
    if (const std::string fault = CheckEnvPattern(glob); !fault.empty()) {
      throw CLI::ValidationError("ELIGO_ALLOW_ENV has the pattern " + glob, fault);
    }
    access.allowed.push_back(glob);
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("eligo ") + BuildId());
    app_.require_subcommand(0, 1);
    AddLocalCommands();
    AddResultCommands();
    AddDaemons();
    AddClientCommands();
  }

  int Run(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kBadInput;
    }
    if (chosen_) return CheckOutput(chosen_());
    std::cerr << app_.help();
    return kBadInput;
  }

 private:
  CLI::App& Add(const std::string& name, const std::string& purpose, const std::string& example,
                const std::function<int()>& run) {
    CLI::App& command = *app_.add_subcommand(name, purpose)->group(group_);
    command.footer("Example: eligo " + name + " " + example);
    command.callback([this, run] { chosen_ = run; });
    return command;
  }

  CLI::App& WithJson(CLI::App& command) {
    command.add_flag("--json", json_, "Print JSON");
    return command;
  }

  static void AddMemory(CLI::App& command, int64_t& bytes) {
    command
        .add_option("--memory", bytes, "For jobs, such as 8GiB. Default: 80% of what it may use")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->type_name("SIZE");
  }

  static void AddJob(CLI::App& command, JobArguments& job) {
    command.add_option("JOB", job.path, "The job file, in YAML or JSON; - is standard input")
        ->required();
    command.add_option("--set", job.overrides, "Override a field of the job; repeatable")
        ->type_name("FIELD=VALUE")
        ->allow_extra_args(false);
    AddOverrideFile(command, job.overrides);
  }

  // Every user of the machine can read a command line, and an override may hold a secret.
  static void AddOverrideFile(CLI::App& command, std::vector<std::string>& overrides) {
    const auto read = [&overrides](const std::string& path) {
      const absl::StatusOr<std::string> text = ReadFile(path, kMaxJobBytes);
      if (!text.ok()) throw CLI::ValidationError(std::string(text.status().message()));
      for (const std::string_view line : absl::StrSplit(*text, '\0', absl::SkipEmpty())) {
        overrides.emplace_back(line);
      }
    };
    command
        .add_option_function<std::string>("--set-file", read,
                                          "Read further overrides, each ended by a zero byte")
        ->type_name("FILE");
  }

  static void AddThreads(CLI::App& command, int& threads) {
    command
        .add_option("--threads", threads,
                    "Default: as many as this process may use, or 1 with a GPU")
        ->check(CLI::Range(1, kMaxThreads));
  }

  static void AddDevice(CLI::App& command, std::string& device) {
    command.add_option("--device", device, "cpu, or cuda:N for the GPU of that number")
        ->type_name("DEVICE")
        ->capture_default_str()
        ->check(NotEmpty);
  }

  static void AddPluginDirs(CLI::App& command, EnvAccess& access) {
    command.add_option("--plugin-dir", access.plugin_dirs, "Look for plugins here; repeatable")
        ->type_name("DIR")
        ->allow_extra_args(false)
        ->check(CLI::ExistingDirectory.description(""));
  }

  static void AddEnvAccess(CLI::App& command, EnvAccess& access) {
    command
        .add_option("--allow-env", access.allowed,
                    "Run the code of environments that match, as 'gymnasium:Lunar*'; repeatable. "
                    "ELIGO_ALLOW_ENV holds further patterns, separated by spaces")
        ->type_name("PATTERN")
        ->allow_extra_args(false)
        ->check(CheckEnvPattern);
    command.parse_complete_callback([&access] { AllowVariablesPatterns(access); });
    AddPluginDirs(command, access);
  }

  void AddLocalCommands() {
    group_ = "On this machine";
    CLI::App& train = WithJson(Add("train", "Train a job here, with no server",
                                   "examples/cartpole.yaml --set seed=3",
                                   [this] { return Train(train_, json_); }));
    AddJob(train, train_.job);
    train.add_option("--out", train_.out, "The run's folder. Default: runs/NAME-N")
        ->type_name("DIR");
    AddThreads(train, train_.threads);
    AddDevice(train, train_.device);
    train.add_flag("--resume", train_.resume, "Go on in --out, or in the newest run of that name");
    AddDriving(train, train_.events, train_.access);
    train
        .add_option("--ack-fd", train_.acknowledgements,
                    "After each point or evaluation, wait for a byte from this file descriptor")
        ->type_name("N")
        ->check(CLI::NonNegativeNumber.description(""))
        ->needs("--events");
    AddPluginDirs(train, train_.access);

    AddSweep();

    CLI::App& check =
        WithJson(Add("check", "Show what a job would be, without running it",
                     "examples/cartpole.yaml", [this] { return Check(check_, json_); }));
    AddJob(check, check_.job);
    check.add_flag("--dot", check_.dot, "Print the model for Graphviz")->excludes("--json");
    check.add_flag("--spaces", check_.spaces, "Print only the environment's spaces, in JSON")
        ->excludes("--dot");
    AddDevice(check, check_.device);
    AddPluginDirs(check, check_.access);

    WithJson(Add("envs", "List the built-in tasks", "--json", [this] { return ListEnvs(json_); }));

    CLI::App& eval = WithJson(Add("eval", "Play a policy and score it",
                                  "runs/cartpole-1/policy.safetensors --episodes 20",
                                  [this] { return Eval(eval_, json_); }));
    eval.add_option("POLICY", eval_.policy, "A run's policy.safetensors or best.safetensors")
        ->required();
    eval.add_option("--episodes", eval_.episodes)
        ->capture_default_str()
        ->check(CLI::Range(1, 10'000'000));
    eval.add_option("--seed", eval_.seed)
        ->capture_default_str()
        ->check(CLI::NonNegativeNumber.description(""));
    eval.add_flag("--sample", eval_.sample, "Draw actions, rather than take the likeliest");
    eval.add_option("--set", eval_.overrides, "Override a field of the job's env; repeatable")
        ->type_name("env.FIELD=VALUE")
        ->allow_extra_args(false);
    AddOverrideFile(eval, eval_.overrides);
    eval.add_option("--envs", eval_.envs, "Copies that play. Default: a shard's, up to 16")
        ->check(CLI::Range(1, 4096));
    eval.add_option("--max-episode-steps", eval_.max_episode_steps,
                    "Cut episodes off here. Default: 10000, if there is no time limit")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
    eval.add_option("--episodes-csv", eval_.episodes_csv, "Write a row for each episode")
        ->type_name("FILE")
        ->check(NotEmpty);
    eval.add_option("--opponent", eval_.opponent,
                    "For the other seats of a game: random, self, a policy file or module:function")
        ->check(NotEmpty);
    eval.add_option("--opponent-code", eval_.opponent_code,
                    "A file or folder with that function's module")
        ->type_name("PATH")
        ->check(NotEmpty);
    eval.add_option("--video", eval_.access.video, "Film the first episode, as .mp4 or .gif")
        ->type_name("FILE")
        ->check(NotEmpty);
    AddEnvAccess(eval, eval_.access);
  }

  static CLI::Option* AddPriority(CLI::App& command, int& priority) {
    return command.add_option("--priority", priority, "Higher takes slots first")
        ->capture_default_str();
  }

  static CLI::Option* AddTags(CLI::App& command, std::vector<std::string>& tags,
                              const std::string& purpose) {
    return AddRepeatable(command, "--tag", tags, purpose)->type_name("TEXT")->check(NotEmpty);
  }

  static CLI::Option* AddRepeatable(CLI::App& command, const std::string& flag,
                                    std::vector<std::string>& values, const std::string& purpose) {
    return command.add_option(flag, values, purpose + "; repeatable")->allow_extra_args(false);
  }

  void AddSweep() {
    CLI::App& sweep =
        WithJson(Add("sweep", "Train every combination of some settings, and rank them",
                     "examples/cartpole.yaml --vary 'actor_critic.gamma=[0.9, 0.99]'",
                     [this] { return Sweep(sweep_, json_); }));
    AddJob(sweep, sweep_.job);
    AddRepeatable(sweep, "--vary", sweep_.variations, "A field, and the values to try")
        ->type_name("FIELD=[A,B]");
    sweep.add_option("--seeds", sweep_.seeds, "Runs of each combination, from the job's seed up")
        ->capture_default_str()
        ->check(CLI::Range(1, INT32_MAX).description(""));
    sweep.add_option("--out", sweep_.out, "The sweep's folder. Default: sweeps/NAME-HASH")
        ->type_name("DIR")
        ->check(NotEmpty);
    AddThreads(sweep, sweep_.threads);
    AddDevice(sweep, sweep_.device);
    AddDriving(sweep, sweep_.events, sweep_.access);
    AddPluginDirs(sweep, sweep_.access);
    AddConnection(sweep, sweep_.connect);
    CLI::Option* server = sweep.get_option("--server")
                              ->description("Train on this service, rather than here")
                              ->envname("")
                              ->check(NotEmpty)
                              ->excludes("--threads", "--device");
    AddPriority(sweep, sweep_.priority)->needs(server);
    AddTags(sweep, sweep_.tags, "Tag its jobs")->needs(server);
  }

  static void AddDriving(CLI::App& command, bool& events, EnvAccess& access) {
    command.add_flag("--events", events, "Print all that happens as lines of JSON");
    command.add_flag("--fork", access.fork, "Start sooner, by forking Python once it has imported");
  }

  void AddResultCommands() {
    WithJson(Add("inspect", "Show how far a run has come", "runs/cartpole-1",
                 [this] { return Inspect(inspected_, json_); }))
        .add_option("RUN", inspected_, "A run folder")
        ->required()
        ->check(NotEmpty);

    CLI::App& exporting = WithJson(Add("export", "Write a policy as an ONNX model",
                                       "runs/cartpole-1/policy.safetensors --onnx cartpole.onnx",
                                       [this] { return Export(export_, json_); }));
    exporting
        .add_option("POLICY", export_.policy, "A run's policy.safetensors or best.safetensors")
        ->required();
    exporting.add_option("--onnx", export_.onnx, "The model, from raw observation to action")
        ->type_name("FILE")
        ->required()
        ->check(NotEmpty);
    exporting.add_option("--role", export_.role, "Which of a game's policies, if it has several")
        ->type_name("NAME");
    exporting.add_flag("--parts", export_.parts,
                       "Take each array of a Dict or Tuple observation as an input, by name");

    CLI::App& report = WithJson(Add("report", "Compare runs and seeds on one HTML page",
                                    "runs/cartpole-* --out seeds.html",
                                    [this] { return Report(report_, json_); }));
    report.add_option("RUN", report_.runs, "Run folders")->required()->check(NotEmpty);
    report.add_option("--out", report_.out)
        ->type_name("FILE")
        ->capture_default_str()
        ->check(NotEmpty);
  }

  static void AddSeconds(CLI::App& command, const std::string& flag, double& seconds,
                         const std::string& purpose) {
    // Written so that NaN fails too.
    const auto check = [](const std::string& text) {
      double value = 0;
      const bool sound = CLI::detail::lexical_cast(text, value) && value >= 0.1 && value <= 86'400;
      return sound ? "" : text + " is not from 0.1 to 86400 seconds";
    };
    command.add_option(flag, seconds, purpose)->capture_default_str()->check(check);
  }

  static void AddTls(CLI::App& command, TlsArguments& tls, const std::string& ca_purpose) {
    const auto add = [&](const std::string& flag, std::string& path, const std::string& purpose) {
      return command.add_option(flag, path, purpose)->type_name("PEM")->check(NotEmpty);
    };
    CLI::Option* certificate = add("--tls-cert", tls.certificate, "This side's certificate");
    certificate->needs(add("--tls-key", tls.key, "Its private key")->needs(certificate));
    add("--tls-ca", tls.ca, ca_purpose);
  }

  static void AddPrivateNetwork(CLI::App& command, bool& flag) {
    command
        .add_flag("--private-network", flag,
                  "Do without TLS beyond loopback, since nobody else can listen in")
        ->envname("ELIGO_PRIVATE_NETWORK");
  }

  static void AddConnection(CLI::App& command, ConnectArguments& connect) {
    command.add_option("--server", connect.server, "The coordinator")
        ->type_name("HOST:PORT")
        ->envname("ELIGO_SERVER")
        ->capture_default_str();
    command.add_option("--token-file", connect.token_file, "Holds the token. Default: ELIGO_TOKEN")
        ->type_name("FILE");
    AddTls(command, connect.tls, "Use TLS, and trust the servers that this authority signed");
    AddPrivateNetwork(command, connect.private_network);
  }

  static void AddMetrics(CLI::App& command, std::string& address) {
    command.add_option("--metrics-listen", address, "Serves /metrics to Prometheus, unless off")
        ->type_name("HOST:PORT")
        ->capture_default_str()
        ->check(NotEmpty);
  }

  void AddDaemons() {
    group_ = "The service";
    CLI::App& server = Add("server", "Run the coordinator", "--state-dir state",
                           [this] { return RunServer(server_); });
    server.add_option("--state-dir", server_.state_dir, "Holds the queue and the runs")
        ->type_name("DIR")
        ->required()
        ->check(NotEmpty);
    server.add_option("--listen", server_.listen)->type_name("HOST:PORT")->capture_default_str();
    AddMemory(server, server_.memory_bytes);
    AddMetrics(server, server_.metrics_listen);
    server.add_option("--token-file", server_.token_file, "Holds the token that clients must show")
        ->type_name("FILE")
        ->check(NotEmpty);
    server.add_option("--worker-token-file", server_.worker_token_file, "The same for workers")
        ->type_name("FILE")
        ->check(NotEmpty);
    server
        .add_option("--users-file", server_.users_file,
                    "Users and their tokens; read again on SIGHUP")
        ->type_name("FILE")
        ->check(NotEmpty);
    server.add_flag("--insecure", server_.insecure,
                    "Need neither tokens nor TLS, and serve whoever reaches the port");
    AddPrivateNetwork(server, server_.private_network);
    AddTls(server, server_.tls, "Let in only callers with a certificate from this authority");
    AddSeconds(server, "--worker-timeout-seconds", server_.worker_timeout_seconds,
               "A worker that is silent for this long is dead");
    server.add_flag("--always-spread", server_.always_spread,
                    "Spread jobs over all free workers, without measuring whether that pays");
    AddSeconds(server, "--nccl-timeout-seconds", server_.nccl_timeout_seconds,
               "How long the workers of an NCCL group wait for each other");
    server
        .add_option("--nccl-min-bytes", server_.nccl_min_bytes,
                    "What NCCL must spare the server for each update, for `aggregation: auto`. "
                    "Default: 4MiB")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->type_name("SIZE");

    ConnectArguments& connect = client_.connect;
    CLI::App& worker = Add("worker", "Run a worker", "--server 127.0.0.1:7470 --threads 4",
                           [this] { return RunWorker(client_.connect, worker_); });
    AddThreads(worker, worker_.threads);
    AddDevice(worker, worker_.device);
    AddMemory(worker, worker_.memory_bytes);
    worker.add_option("--name", worker_.name, "Default: HOST:PID");
    AddEnvAccess(worker, worker_.access);
    AddMetrics(worker, worker_.metrics_listen);
    AddConnection(worker, connect);
    AddSeconds(worker, "--keepalive-seconds", connect.keepalive_seconds,
               "How often a quiet coordinator is pinged");
    AddSeconds(worker, "--reconnect-seconds", connect.reconnect_seconds,
               "The pause between attempts to connect");
  }

  CLI::App& WithFilters(CLI::App& command) {
    AddTags(command, client_.tags, "Only jobs with this tag");
    AddRepeatable(command, "--state", client_.states, "Only jobs in one of the states given")
        ->check(CLI::IsMember({"queued", "running", "paused", "succeeded", "failed", "cancelled"}));
    command.add_option("--owner", client_.owner, "Only this user's jobs")->check(NotEmpty);
    return command;
  }

  void AddClientCommands() {
    using enum ClientCommand;
    group_ = "Talking to a coordinator";
    const auto add = [this](ClientCommand which, const std::string& name,
                            const std::string& purpose, const std::string& example) -> CLI::App& {
      CLI::App& command =
          Add(name, purpose, example, [this, which] { return RunClient(which, client_, json_); });
      AddConnection(WithJson(command), client_.connect);
      return command;
    };
    const auto about_job = [&](ClientCommand which, const std::string& name,
                               const std::string& purpose,
                               const std::string& flags = "") -> CLI::App& {
      CLI::App& command = add(which, name, purpose, "3fa9c2e417b0" + flags);
      command.add_option("ID", client_.job_id, "The job's id")->required();
      return command;
    };

    CLI::App& submit =
        add(kSubmit, "submit", "Queue a job, and print its id", "examples/cartpole.yaml --wait");
    AddJob(submit, client_.job);
    submit.add_flag("--wait", client_.wait, "Go on as `wait` does");
    submit.add_option("--request-id", client_.request_id,
                      "Submitting again with the same id makes no second job");
    AddPriority(submit, client_.priority);
    AddTags(submit, client_.tags, "Tag the job");
    WithFilters(add(kJobs, "jobs", "List the jobs, newest first", "--limit 20"))
        .add_option("--limit", client_.limit, "Default: all")
        ->check(CLI::Range(1, INT32_MAX).description(""));
    add(kWorkers, "workers", "List the connected workers", "--json");
    about_job(kStatus, "status", "Show a job");
    about_job(kWatch, "watch", "Print a job's history, and follow it to its end", " --json")
        .add_option("--after", client_.after, "Begin after the event with this sequence number");
    about_job(kWait, "wait", "Wait until a job is over");
    about_job(kPause, "pause", "Checkpoint a job, and free its slots");
    about_job(kResume, "resume", "Queue a paused job again");
    for (CLI::App* command :
         {&about_job(kCancel, "cancel", "End a job for good, or all that pass a filter"),
          &about_job(kDelete, "delete", "Remove a job that is over, or all that pass a filter")}) {
      WithFilters(*command).get_option("ID")->required(false)->check(NotEmpty)->excludes(
          "--tag", "--state", "--owner");
    }
    about_job(kLogs, "logs", "Print what a job's environments printed", " --follow")
        .add_flag("--follow", client_.follow, "Go on until the job is over");
    about_job(kDownload, "download", "Fetch a job's run folder, also while it runs",
              " --out my-run")
        .add_option("--out", client_.out, "A folder that is new or empty")
        ->type_name("DIR")
        ->required()
        ->check(NotEmpty);
  }

  CLI::App app_{"Trains actor-critic agents with PPO, SAC or eligibility traces.", "eligo"};
  std::string group_;
  std::function<int()> chosen_;
  bool json_ = false;
  TrainArguments train_;
  SweepArguments sweep_;
  CheckArguments check_;
  EvalArguments eval_;
  std::string inspected_;
  ExportArguments export_;
  ReportArguments report_;
  ServerArguments server_;
  WorkerArguments worker_;
  ClientArguments client_;
};

}  // namespace
}  // namespace eligo::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): only a bug would throw.
  eligo::TuneAllocator();
  eligo::cli::ExplainLastShortage();
  // A file that passes the process's size limit is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGINT, [](int) { _exit(eligo::cli::kInterrupted); });
  // gRPC's threads outlive main, so OpenSSL must not take its state apart under them at the exit.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return eligo::cli::CommandLine().Run(count, words);
}
