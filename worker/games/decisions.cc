#include "worker/games/decisions.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/wording.h"
#include "worker/rollout/observation_statistics.h"
#include "worker/rollout/saved_shard.h"

namespace eligo {
namespace {

constexpr int kMostStepsWithoutDecision = 100'000;

double DecisionBytes(const Game& game) {
  double most = 0;
  for (const Game::Role& role : game.roles) {
    const Widths widths(role.setup.task);
    most = std::max(most, 256 + 8.0 * (widths.observation + widths.action) + widths.mask);
  }
  return most;
}

bool GoesOn(const v1::Decision& decision) {
  return decision.ending() == static_cast<int>(Ending::kNone);
}

}  // namespace

DecisionCollector::DecisionCollector(const Game& game, int shard)
    : game_(game),
      range_(RangeOf(game.table, shard)),
      samples_(static_cast<size_t>(range_.count) * game.table.config.steps),
      learner_(PolicyMind::Create(game, range_)),
      pool_(game, range_),
      tables_(range_.count),
      episodes_(range_.count),
      open_(range_.count * game.seats.size()) {}

double DecisionCollector::EstimateState(const Game& game) {
  const double table = 64 + 4.0 * Widths(game.table.task).observation +
                       2.0 * game.seats.size() * DecisionBytes(game);
  return game.table.config.envs * table +
         1.0 * Opponents::Capacity(game) * game.table.graph.parameters.bytes();
}

double DecisionCollector::EstimateMemory(const Game& game) {
  const NetworkConfig& config = game.table.config;
  double mind = 0;
  for (const Game::Role& role : game.roles)
    mind += role.setup.backend.EstimateMemory(role.setup.graph, {.envs = 16});
  return 3 * EstimateState(game) + (Opponents::Capacity(game) + 2) * mind +
         1.5 * config.envs * config.steps * DecisionBytes(game);
}

absl::Status DecisionCollector::Start(const Buffer& saved) {
  if (!saved.empty()) return Restore(saved);
  ELIGO_ASSIGN_OR_RETURN(match_, Match::Create(game_, range_));
  for (int env = 0; env < range_.count; ++env) BeginEpisode(env);
  return match_->environment().Start(match_->current());
}

absl::Status DecisionCollector::BeginStage(int stage) {
  const uint64_t clock = match_->environment().clock();
  stage_ = stage;
  match_.reset();  // So that no more copies are open at once than the job has.
  ELIGO_ASSIGN_OR_RETURN(match_, Match::Create(game_, range_, stage));
  for (int env = 0; env < range_.count; ++env) CutOff(env);
  return match_->environment().Start(match_->current(), clock);
}

absl::Status DecisionCollector::Collect(const Snapshot& snapshot, std::span<const Weights> weights,
                                        RoundResult& result) {
  if (snapshot.stage != stage_) ELIGO_RETURN_IF_ERROR(BeginStage(snapshot.stage));
  ELIGO_RETURN_IF_ERROR(learner_->SetWeights(weights));
  learner_->HoldNoise(snapshot.steps);
  ELIGO_RETURN_IF_ERROR(pool_.Offer(snapshot));
  const auto seating = [&](int env, int seat) -> Mind& {
    const v1::GameState::Table& table = tables_[env];
    return !table.has_opponent() || seat == table.learner() ? *learner_
                                                            : pool_.MindOf(table.opponent());
  };
  const auto listener = [&](const Mind& mind, const Turns& turns, std::span<const int> rows) {
    if (&mind == learner_.get()) Open(turns, rows);
  };
  v1::RolloutReport& report = result.report;
  for (int step = 0, barren = 0; finished_.size() < samples_; ++step) {
    const size_t before = finished_.size();
    ELIGO_RETURN_IF_ERROR(match_->Step(seating, listener));
    for (int env = 0; env < range_.count; ++env) {
      Follow(env);
      if (EndsEpisode(match_->ending(env))) EndEpisode(env, step, report);
    }
    barren = finished_.size() == before ? barren + 1 : 0;
    if (barren < kMostStepsWithoutDecision) continue;
    return match_->environment().Fault(
        0, match_->environment().clock(),
        absl::StrCat("no agent that learns has had a turn in ", Plural(barren, "step"),
                     "; set env.max_episode_steps"));
  }
  rollout_.assign(std::move_iterator(finished_.begin()),
                  std::move_iterator(finished_.begin() + samples_));
  finished_.erase(finished_.begin(), finished_.begin() + samples_);

  v1::RolloutReport of_tables;  // It would count the actions of seats that wait.
  match_->environment().logbook().Report(of_tables);
  // The learner takes no more episodes than steps, though a seat's turn may never come in some.
  report.set_episode_count(std::min<int64_t>(report.episode_count(), samples_));
  const int kept = std::min<int>(kReportedEpisodes, report.episode_count());
  report.mutable_episodes()->DeleteSubrange(0, std::max(0, report.episodes_size() - kept));
  for (int env = 0; env < range_.count; ++env)
    report.set_running_steps(report.running_steps() + episodes_[env].length);
  if (!game_.table.spec.ppo().has_gamma() && game_.rivals) figures_["ppo/gamma"] = {game_.gamma, 1};
  if (game_.self_play) figures_[kRatingFigure] = {pool_.Rating(), 1};
  for (const v1::Decision& decision : rollout_)
    figures_[kEntropyFigure].Add({-decision.log_probability(), 1});
  for (const auto& [name, average] : std::exchange(figures_, {}))
    ReportFigure(name, average, report);
  result.statistics = Measure(snapshot.weights.normalizer, weights);
  return absl::OkStatus();
}

void DecisionCollector::BeginEpisode(int env) {
  v1::GameState::Table& table = tables_[env];
  const int seats = std::ssize(game_.seats);
  for (auto* sums : {table.mutable_returns(), table.mutable_discounted_returns()}) {
    sums->Clear();
    sums->Resize(seats, 0);
  }
  episodes_[env] = {};
  RandomStream random(range_.seed, Purpose::kOpponent, range_.first + env, table.episodes());
  table.set_episodes(table.episodes() + 1);
  table.clear_opponent();
  if (!game_.rivals) return;
  const v1::AgentsSpec& spec = game_.table.spec.agents();
  const double lot = random.Uniform();
  const std::optional<int64_t> opponent = lot < spec.random_share() ? Opponents::kRandomPlayer
                                          : lot < spec.random_share() + spec.pool_share()
                                              ? pool_.Draw(random)
                                              : std::nullopt;
  if (!opponent) return;
  table.set_opponent(*opponent);
  table.set_learner(static_cast<int>((range_.first + env + table.matches()) % seats));
  table.set_matches(table.matches() + 1);
}

void DecisionCollector::CutOff(int env) {
  std::fill_n(open_.begin() + env * game_.seats.size(), game_.seats.size(), std::nullopt);
  for (v1::Decision& decision : finished_) {
    if (decision.env() == env && GoesOn(decision))
      decision.set_ending(static_cast<int>(Ending::kTruncated));
  }
  BeginEpisode(env);
}

void DecisionCollector::Open(const Turns& turns, std::span<const int> rows) {
  const Game::Role& role = game_.roles[turns.role];
  const Widths widths(role.setup.task);
  const int agents = std::ssize(role.seats);
  const DrawnActions& drawn = learner_->Recall(turns.role);
  for (const int row : rows) {
    const auto copy = [&](const auto& all, size_t width, auto* own) {
      own->Assign(all.begin() + row * width, all.begin() + (row + 1) * width);
    };
    v1::Decision decision;
    decision.set_env(row / agents);
    decision.set_seat(role.seats[row % agents]);
    copy(turns.observations, widths.observation, decision.mutable_observation());
    decision.mutable_mask()->assign(turns.masks.begin() + row * widths.mask,
                                    turns.masks.begin() + (row + 1) * widths.mask);
    copy(drawn.discrete, widths.choices, decision.mutable_choices());
    copy(drawn.continuous, widths.amounts, decision.mutable_amounts());
    decision.set_log_probability(drawn.log_probabilities[row]);
    const size_t stream = StreamOf(decision);
    open_[stream] = std::move(decision);
  }
}

void DecisionCollector::Follow(int env) {
  v1::GameState::Table& table = tables_[env];
  ++episodes_[env].length;
  for (int seat = 0; seat < std::ssize(game_.seats); ++seat) {
    const double reward = match_->reward(env, seat);
    (*table.mutable_returns())[seat] += reward;
    std::optional<v1::Decision>& open = open_[env * game_.seats.size() + seat];
    if (!open) continue;
    open->set_reward(open->reward() + reward);
    const SeatStatus status = match_->status(env, seat);
    if (status == SeatStatus::kWaits && !EndsEpisode(match_->ending(env))) continue;

    const Ending ending = status == SeatStatus::kActs        ? Ending::kNone
                          : status == SeatStatus::kTruncated ? Ending::kTruncated
                                                             : Ending::kTerminated;
    open->set_ending(static_cast<int>(ending));
    open->set_discounted_return(game_.gamma * table.discounted_returns(seat) + open->reward());
    table.set_discounted_returns(seat, ending == Ending::kNone ? open->discounted_return() : 0);
    if (ending != Ending::kTerminated) {
      open->mutable_next_observation()->Resize(open->observation_size(), 0);
      match_->Observe(
          env, seat,
          std::span(open->mutable_next_observation()->mutable_data(), open->observation_size()));
    }
    finished_.push_back(*std::exchange(open, std::nullopt));
  }
}

void DecisionCollector::EndEpisode(int env, int step, v1::RolloutReport& report) {
  const v1::GameState::Table& table = tables_[env];
  const auto& returns = table.returns();
  report.set_episode_count(report.episode_count() + 1);
  std::optional<double> score;
  if (table.has_opponent()) {
    const bool random = table.opponent() == Opponents::kRandomPlayer;
    const double points = (1 + OutcomeOf(returns, table.learner())) / 2.0;
    pool_.Count(table.opponent(), points);
    figures_[random ? "opponents/random" : "opponents/pool"].Add({points, 1});
    if (random) score = returns[table.learner()];
  } else if (!game_.rivals) {
    score = std::accumulate(returns.begin(), returns.end(), 0.0) / returns.size();
    for (int seat = 0; seat < returns.size() && game_.roles.size() > 1; ++seat) {
      figures_[absl::StrCat("returns/", game_.described[game_.seats[seat].role].name())].Add(
          {returns[seat], 1});
    }
  }
  if (score) {
    v1::Episode& ended = *report.add_episodes();
    ended.set_step(step);
    ended.set_env(range_.first + env);
    ended.set_total_reward(*score);
    ended.set_length(episodes_[env].length);
    const std::span<const double> metrics = match_->environment().unchecked().metrics(env);
    if (!std::ranges::all_of(metrics, [](double value) { return std::isnan(value); })) {
      ended.mutable_metrics()->Assign(metrics.begin(), metrics.end());
    }
  }
  BeginEpisode(env);
}

Normalizer DecisionCollector::Measure(const Normalizer& running,
                                      std::span<const Weights> weights) const {
  std::vector<Moments> parts;
  for (int role = 0; role < std::ssize(game_.roles); ++role) {
    const auto is_own = [&](const v1::Decision& decision) {
      return game_.seats[decision.seat()].role == role;
    };
    const JobSetup& setup = game_.roles[role].setup;
    const Moments& before = weights[role].normalizer.observations;
    const size_t count = std::ranges::count_if(rollout_, is_own);
    ObservationRows rows(setup, count);
    for (size_t row = 0; const v1::Decision& decision : rollout_) {
      if (is_own(decision)) rows.Write(row++, decision.observation());
    }
    Moments& seen = parts.emplace_back(
        count == 0 ? before
                   : MeasureObservations(setup, rows, std::vector(count, Ending::kNone), before));
    for (int64_t i = 0; i < seen.width() && count == 0; ++i) {
      if (seen[i].IsRaw()) seen.Set(i, 0, 0);
    }
  }
  std::vector<double> returns(samples_);
  std::ranges::transform(rollout_, returns.begin(), &v1::Decision::discounted_return);
  return {Game::Join(samples_, parts), Moments::Of(returns, running.returns.width())};
}

std::vector<int64_t> DecisionCollector::Successors() const {
  std::vector<int64_t> successors(rollout_.size());
  std::vector<int64_t> later(open_.size(), kNone);
  for (int64_t i = std::ssize(rollout_); i-- > 0;) {
    const int64_t next = std::exchange(later[StreamOf(rollout_[i])], i);
    successors[i] = GoesOn(rollout_[i]) ? next : kNone;
  }
  return successors;
}

absl::StatusOr<Buffer> DecisionCollector::Save(Spool* spool) const {
  v1::GameState state;
  state.mutable_tables()->Assign(tables_.begin(), tables_.end());
  for (const std::optional<v1::Decision>& open : open_) {
    if (open) *state.add_open() = *open;
  }
  state.mutable_finished()->Assign(finished_.begin(), finished_.end());
  *state.mutable_pool() = pool_.state();
  state.set_stage(stage_);
  std::string bytes;
  if (!state.SerializeToString(&bytes))
    return absl::ResourceExhaustedError(
        "a shard's state passes 2 GiB; lower rollout.envs_per_shard");
  return SaveShard(game_.table, match_->environment(), episodes_, {},
                   {SectionWriter::Copying(kGameSection, std::as_bytes(std::span(bytes)))}, spool);
}

bool DecisionCollector::IsSound(const v1::Decision& decision, bool finished) const {
  if (decision.env() < 0 || decision.env() >= range_.count || decision.seat() < 0 ||
      decision.seat() >= std::ssize(game_.seats))
    return false;
  const v1::Task& task = game_.roles[game_.seats[decision.seat()].role].setup.task;
  const Widths widths(task);
  const bool has_next = finished && decision.ending() != static_cast<int>(Ending::kTerminated);
  const auto fits = [](const auto& values, size_t size) {
    return std::cmp_equal(values.size(), size) && AllFinite(std::span(values.data(), size));
  };
  return fits(decision.observation(), widths.observation) &&
         fits(decision.next_observation(), has_next ? widths.observation : 0) &&
         fits(decision.amounts(), widths.amounts) && decision.mask().size() == widths.mask &&
         std::ranges::equal(decision.choices(), task.discrete().sizes(),
                            [](int option, int size) { return option >= 0 && option < size; }) &&
         decision.ending() >= 0 && decision.ending() <= static_cast<int>(Ending::kTruncated) &&
         std::isfinite(decision.log_probability() + decision.reward() +
                       decision.discounted_return());
}

absl::Status DecisionCollector::Restore(const Buffer& saved) {
  // The stage is needed first. A state that is damaged is left for RestoreShard to name.
  v1::GameState state;
  absl::StatusOr<ShardState> decoded = DecodeShardState(saved);
  const bool parsed =
      decoded.ok() && state.ParseFromString(decoded->sections.Take(kGameSection).value_or(""));
  stage_ = state.stage();
  ELIGO_ASSIGN_OR_RETURN(match_, Match::Create(game_, range_, stage_));

  const int seats = std::ssize(game_.seats);
  const auto fits = [&](const v1::GameState::Table& table) {
    return table.returns_size() == seats && table.discounted_returns_size() == seats &&
           table.learner() >= 0 && table.learner() < seats && table.matches() >= 0 &&
           table.matches() <= table.episodes() && table.episodes() < INT64_MAX / 2;
  };
  const auto read = [&](Sections& sections, std::span<const uint8_t> abandoned) -> absl::Status {
    ELIGO_RETURN_IF_ERROR(sections.Take(kGameSection).status());
    if (!parsed || state.tables_size() != range_.count ||
        !std::ranges::all_of(state.tables(), fits) ||
        !std::ranges::all_of(state.open(),
                             [&](const auto& each) { return IsSound(each, false); }) ||
        !std::ranges::all_of(state.finished(),
                             [&](const auto& each) { return IsSound(each, true); })) {
      return absl::DataLossError("its decisions do not fit the game");
    }
    tables_.assign(state.tables().begin(), state.tables().end());
    for (const v1::Decision& open : state.open()) open_[StreamOf(open)] = open;
    finished_.assign(state.finished().begin(), state.finished().end());
    ELIGO_RETURN_IF_ERROR(pool_.Restore(std::move(*state.mutable_pool())));
    for (int env = 0; env < range_.count; ++env) {
      if (abandoned[env] != 0) CutOff(env);
    }
    return absl::OkStatus();
  };
  ELIGO_ASSIGN_OR_RETURN(abandoned_episodes_,
                         RestoreShard(game_.table, saved, match_->environment(), match_->current(),
                                      episodes_, {}, read));
  return absl::OkStatus();
}

}  // namespace eligo
