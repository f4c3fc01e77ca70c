// The command line. This is the only file that includes its parser, which is slow to compile.
#include <CLI/CLI.hpp>
#include <csignal>
#include <functional>
#include <iostream>

#include "cli/commands.h"
#include "worker/build_id.h"

namespace eligo::cli {
namespace {

constexpr int kMaxThreads = 4096;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("eligo ") + BuildId());
    app_.require_subcommand(0, 1);
    AddLocalCommands();
  }

  int Run(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kBadInput;
    }
    if (chosen_) return chosen_();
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

  static void AddJob(CLI::App& command, JobArguments& job) {
    command.add_option("JOB", job.path, "The job file, in YAML or JSON")->required();
    command.add_option("--set", job.overrides, "Override a field of the job; repeatable")
        ->type_name("FIELD=VALUE")
        ->allow_extra_args(false);
  }

  static void AddThreads(CLI::App& command, int& threads) {
    command.add_option("--threads", threads, "Default: as many as this process may use")
        ->check(CLI::Range(1, kMaxThreads));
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
    train.add_flag("--resume", train_.resume, "Go on in --out, or in the newest run of that name");

    CLI::App& check =
        WithJson(Add("check", "Show what a job would be, without running it",
                     "examples/cartpole.yaml", [this] { return Check(check_, json_); }));
    AddJob(check, check_.job);
    check.add_flag("--dot", check_.dot, "Print the model for Graphviz")->excludes("--json");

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
  }

  CLI::App app_{"Trains actor-critic agents with eligibility traces.", "eligo"};
  std::string group_;
  std::function<int()> chosen_;
  bool json_ = false;
  TrainArguments train_;
  CheckArguments check_;
  EvalArguments eval_;
};

}  // namespace
}  // namespace eligo::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): only a bug would throw.
  // A file that passes the process's size limit is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  return eligo::cli::CommandLine().Run(count, words);
}
