// `eligo sweep`.
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/str_cat.h"
#include "cli/credentials.h"
#include "cli/interrupt.h"
#include "cli/submission.h"
#include "cli/sweep/outcome.h"
#include "cli/sweep/runners.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/tags.h"
#include "worker/process/local_machine.h"

namespace eligo::cli {
namespace {

struct Venue {
  // Where the runs go: one of the two.
  std::optional<WorkerOptions> worker;
  std::optional<Client> client;
  v1::Platform platform;  // This machine's.
};

// Finds, before anything is written, all that it can of what would keep a run from starting.
absl::StatusOr<Venue> CheckSweep(const SweepArguments& arguments, Grid& grid) {
  const EnvAccess access = BesideJob(arguments.access, arguments.job);
  Venue venue;
  std::string device = "cpu";
  if (arguments.connect.server.empty()) {
    device = DeviceFor(grid.cells.front().job.spec, arguments.device);
    ELIGO_ASSIGN_OR_RETURN(venue.worker, OpenDevice(device, access));
    venue.worker->slots = ThreadsFor(*venue.worker, arguments.threads);
    venue.platform = venue.worker->platform;
  } else {
    ELIGO_RETURN_IF_ERROR(CheckTags(arguments.tags));
    ELIGO_ASSIGN_OR_RETURN(const Endpoint endpoint, ReadEndpoint(arguments.connect));
    ELIGO_RETURN_IF_ERROR(venue.client.emplace(endpoint).Workers().status());
    venue.platform = LocalWorkerOptions(access).platform;
  }
  ELIGO_RETURN_IF_ERROR(CheckGrid(grid, device, access, venue.worker ? &*venue.worker : nullptr));
  return venue;
}

// Gives the grid its jobs, and checks them. They have today's defaults, unless they go on with a
// sweep that began with others: the one that is named, or the one whose folder they then hash to.
absl::StatusOr<Venue> SettleSweep(const SweepArguments& arguments, Grid& grid) {
  ELIGO_ASSIGN_OR_RETURN(const Grid blank, LayOutGrid(arguments));
  ELIGO_ASSIGN_OR_RETURN(JobReader reader, JobReader::Open(arguments.job));
  const auto settle = [&](const SweepFile& sweep) -> absl::StatusOr<Venue> {
    grid = blank;
    ELIGO_RETURN_IF_ERROR(ReadJobs(grid, reader, sweep));
    return CheckSweep(arguments, grid);
  };
  std::map<std::string, std::vector<std::filesystem::path>> by_defaults;
  for (const std::filesystem::path& folder : CandidateFolders(arguments, blank, reader)) {
    const absl::StatusOr<SweepFile> sweep = SweepFile::Read(folder);
    if (!sweep.ok() || !sweep->outdated()) continue;
    if (!arguments.out.empty()) return settle(*sweep);
    by_defaults[sweep->defaults ? sweep->defaults->Text() : ""].push_back(folder);
  }
  for (const auto& [defaults, folders] : by_defaults) {
    ELIGO_ASSIGN_OR_RETURN(const SweepFile sweep, SweepFile::Read(folders.front()));
    absl::StatusOr<Venue> venue = settle(sweep);
    if (IsUnreachable(venue.status())) return venue;
    if (venue.ok() && std::ranges::count(folders, grid.DefaultFolder()) > 0) return venue;
  }
  return settle({});
}

int RefuseSweep(const absl::Status& status, const Narrator& narrator) {
  narrator.Refuse(status);
  return IsUnreachable(status) ? kUnreachable : kBadInput;
}

void PrintSweep(const Outcome& outcome, const Board& board, const Venue& venue, bool json) {
  json ? PrintJson(outcome.AsJson()) : outcome.PrintBest();
  Say(absl::StrCat("the report is ", (board.path() / run_files::kReport).string()));
  if (!outcome.complete()) {
    Say("interrupted; to go on, repeat the command");
    if (venue.client)
      Say("its jobs go on meanwhile; to end them: eligo cancel --tag " + SweepTag(board));
  } else if (outcome.has_winner()) {
    Say(absl::StrCat("the best job is ", (board.path() / run_files::kBestJob).string()));
  } else {
    Say("eligo: no combination has a score, since runs failed or ended no episode");
  }
}

}  // namespace

int Sweep(const SweepArguments& arguments, bool json) {
  Narrator narrator(arguments.events);
  KeepOutputForResults();
  Grid grid;
  const absl::StatusOr<Venue> venue = SettleSweep(arguments, grid);
  if (!venue.ok()) return RefuseSweep(venue.status(), narrator);
  for (const std::string& note : grid.notes) narrator.Note(note);

  CatchInterrupt();
  const auto opened = Board::Open(grid, arguments.out, narrator);
  if (!opened.ok()) return narrator.Refuse(opened.status());
  Board& board = **opened;
  SweepTrials trials(grid, venue->platform);
  if (venue->client) {
    trials.TryOtherSeeds(venue->platform, BesideJob(arguments.access, arguments.job));
  }
  if (const absl::Status same = trials.AdmitStoredRuns(board); !same.ok()) {
    return narrator.Refuse(same);
  }
  const size_t done = grid.runs() - board.RunsToDo().size();
  narrator.Note(
      absl::StrCat("sweeping ", Plural(std::ssize(grid.cells), "combination"), " on ",
                   Plural(arguments.seeds, "seed"), " in ", board.path().string(), ": ",
                   venue->worker ? Plural(venue->worker->slots, "thread")
                                 : "as jobs with the tag " + SweepTag(board),
                   done > 0 ? absl::StrCat("; finished already: ", Plural(done, "run")) : ""));
  if (venue->worker) {
    SweepHere(grid, *venue->worker, trials, board);
  } else if (const absl::Status swept = SweepOnService(
                 grid, *venue->client, {.priority = arguments.priority, .tags = arguments.tags},
                 trials, board);
             !swept.ok()) {
    narrator.End();
    const int refused = RefuseSweep(swept, narrator);
    return interrupted ? kInterrupted : refused;
  }
  board.Show();
  narrator.End();

  const Outcome outcome(grid, board);
  const absl::Status written = outcome.Write();
  if (!written.ok()) return narrator.Refuse(written);
  if (arguments.events) {
    Json event = {{"event", "results"}};
    event.update(outcome.AsJson());
    PrintJson(event);
  } else {
    PrintSweep(outcome, board, *venue, json);
  }
  return !outcome.complete() ? kInterrupted : outcome.has_winner() ? kDone : kJobFailed;
}

}  // namespace eligo::cli
