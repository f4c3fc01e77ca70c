#include "worker/envs/replay.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/wording.h"
#include "worker/abandonment.h"
#include "worker/envs/saved_state.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

template <typename T>
uint32_t Extend(uint32_t hash, std::span<T> values) {
  return static_cast<uint32_t>(absl::ExtendCrc32c(
      absl::crc32c_t{hash}, {reinterpret_cast<const char*>(values.data()), values.size_bytes()}));
}

class Replay final : public Environment {
 public:
  Replay(std::unique_ptr<Simulator> simulator, std::string_view name, const EnvRange& range)
      : simulator_(std::move(simulator)),
        name_(Quoted(name)),
        range_(range),
        widths_(simulator_->task()),
        owner_(absl::StrCat(name_, " with actions of size ", widths_.action, ", seed ", range.seed,
                            ", ", range.count, " environments from number ", range.first)),
        most_steps_(std::max<uint64_t>(kStepsAlwaysLogged,
                                       std::min(kEpisodeLogBytes, kBatchLogBytes / range.count) /
                                           (StepWords() * sizeof(uint32_t)))),
        episodes_(range.count),
        logs_(range.count),
        orders_(range.count),
        seeds_(range.count) {}

  const v1::Task& task() const override { return simulator_->task(); }
  std::span<const double> metrics(int env) const override { return simulator_->metrics(env); }
  v1::Trial Survey() const override { return simulator_->Survey(); }
  absl::StatusOr<Flaws> FindFlaws() override { return simulator_->FindFlaws(); }

  absl::Status Start(const Observations& out) override {
    ELIGO_RETURN_IF_ERROR(Reset(std::vector<uint8_t>(range_.count, 1), out));
    std::ranges::fill(orders_, Order::kStep);
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    ELIGO_RETURN_IF_ERROR(Advance(actions, out));
    for (int env = 0; env < range_.count; ++env) {
      if (out.endings[env] == Ending::kNone) {
        Log(env, actions);
        Follow(env, out);
      } else {
        ++episodes_[env].number;
        Begin(env, out.next);
      }
    }
    return absl::OkStatus();
  }

  std::string Save() const override {
    std::string state = PackState(owner_, {std::as_bytes(std::span(episodes_))});
    for (const Words& log : logs_) state += PackState(owner_, {std::as_bytes(std::span(log))});
    return state;
  }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    ELIGO_ASSIGN_OR_RETURN(const std::vector<Episode> saved, Unpack(state));
    for (int env = 0; env < range_.count; ++env) {
      episodes_[env].number = saved[env].number;
      const bool unlogged = saved[env].steps > 0 && logs_[env].empty();
      abandoned[env] = unlogged || (range_.remembers && saved[env].number > 0);
    }
    std::vector<Words> logs = logs_;
    ELIGO_RETURN_IF_ERROR(Start(out));
    logs_ = std::move(logs);
    ELIGO_RETURN_IF_ERROR(PlayAgain(saved, out, abandoned));

    for (int env = 0; env < range_.count; ++env) episodes_[env].number += abandoned[env];
    ELIGO_RETURN_IF_ERROR(Reset(abandoned, out));
    std::ranges::fill(orders_, Order::kStep);
    return absl::OkStatus();
  }

 private:
  using Words = std::vector<uint32_t>;

  struct Episode {
    uint64_t number = 0;
    uint64_t steps = 0;
    uint64_t hash = 0;  // Of 32 bits, in a field that leaves no padding.
  };

  // A step in a log is the hash before it, and then the bits of its action.
  size_t StepWords() const { return 1 + widths_.action; }

  uint32_t Seed(int env, uint64_t episode) const {
    if (range_.plays_for > 0) {
      const uint64_t turn = episode * range_.count + env;
      env = turn % range_.plays_for;
      episode = turn / range_.plays_for;
    }
    return RandomStream(range_.seed, Purpose::kReset, range_.first + env, episode).Bits32() >> 1;
  }

  absl::Status Advance(const Actions& actions, const Transitions& out) {
    absl::Status status = simulator_->Advance(orders_, seeds_, actions, out);
    if (status.ok()) return status;
    const int env = simulator_->current();
    const Episode& episode = episodes_[env];
    return Annotate(
        status, absl::StrCat("environment ", range_.first + env, " of ", name_, ", ",
                             orders_[env] == Order::kStep ? absl::StrCat("step ", episode.steps + 1)
                                                          : "the reset",
                             " of the episode with seed ", Seed(env, episode.number)));
  }

  // Begins the current episode of each chosen environment.
  absl::Status Reset(std::span<const uint8_t> chosen, const Observations& out) {
    for (int env = 0; env < range_.count; ++env) {
      orders_[env] = chosen[env] ? Order::kReset : Order::kWait;
      if (chosen[env]) seeds_[env] = Seed(env, episodes_[env].number);
    }
    ELIGO_RETURN_IF_ERROR(Advance({}, {.next = out}));
    for (int env = 0; env < range_.count; ++env) {
      if (chosen[env]) Begin(env, out);
    }
    return absl::OkStatus();
  }

  void Begin(int env, const Observations& shown) {
    Episode& episode = episodes_[env];
    episode.steps = 0;
    episode.hash = Hash(0, env, shown);
    logs_[env].clear();
    seeds_[env] = Seed(env, episode.number + 1);
  }

  void Log(int env, const Actions& actions) {
    Words& log = logs_[env];
    if (episodes_[env].steps >= most_steps_) return Words().swap(log);
    log.push_back(episodes_[env].hash);
    for (const int32_t choice : actions.discrete.subspan(env * widths_.choices, widths_.choices)) {
      log.push_back(std::bit_cast<uint32_t>(choice));
    }
    for (const float amount : actions.continuous.subspan(env * widths_.amounts, widths_.amounts)) {
      log.push_back(std::bit_cast<uint32_t>(amount));
    }
  }

  void Follow(int env, const Transitions& shown) {
    Episode& episode = episodes_[env];
    ++episode.steps;
    episode.hash = Hash(Extend(episode.hash, shown.rewards.subspan(env, 1)), env, shown.next);
  }

  uint32_t Hash(uint32_t hash, int env, const Observations& shown) const {
    hash = Extend(hash, shown.values.subspan(env * widths_.observation, widths_.observation));
    return Extend(hash, shown.masks.subspan(env * widths_.mask, widths_.mask));
  }

  // Fills the logs, and returns the episodes that they lead to.
  absl::StatusOr<std::vector<Episode>> Unpack(std::string_view state) {
    const auto take = [&]<typename T>(std::vector<T>& values, bool last) {
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
      const std::string_view part = last ? state : state.substr(0, PackedSize(bytes.size()));
      state.remove_prefix(part.size());
      return UnpackState(part, owner_, {bytes});
    };
    std::vector<Episode> saved(range_.count);
    ELIGO_RETURN_IF_ERROR(take(saved, false));
    for (int env = 0; env < range_.count; ++env) {
      // The state says whether a long episode has a log, so that the limit may change.
      const uint64_t steps = saved[env].steps;
      const bool logged = steps <= kStepsAlwaysLogged || !state.starts_with(PackState(owner_, {}));
      logs_[env].resize(logged ? std::min<uint64_t>(steps, state.size() / StepWords()) * StepWords()
                               : 0);
      ELIGO_RETURN_IF_ERROR(take(logs_[env], env + 1 == range_.count));
    }
    return saved;
  }

  // Takes the logged steps, all environments side by side, until each has arrived or strayed.
  absl::Status PlayAgain(std::span<const Episode> saved, const Observations& shown,
                         std::span<uint8_t> abandoned) {
    std::vector<int32_t> discrete(range_.count * widths_.choices);
    std::vector<float> continuous(range_.count * widths_.amounts);
    std::vector<double> rewards(range_.count);
    std::vector<Ending> endings(range_.count);
    std::vector<float> last_observations(shown.values.size());
    const Transitions out = {rewards, endings, last_observations, shown};
    while (true) {
      for (int env = 0; env < range_.count; ++env) {
        orders_[env] = Order::kWait;
        if (abandoned[env]) continue;
        const Episode& episode = episodes_[env];
        const std::span<const uint32_t> rest =
            std::span(logs_[env]).subspan(episode.steps * StepWords());
        abandoned[env] = episode.hash != (rest.empty() ? saved[env].hash : rest[0]);
        if (abandoned[env] || rest.empty()) continue;
        orders_[env] = Order::kStep;
        for (size_t i = 0; i < widths_.choices; ++i) {
          discrete[env * widths_.choices + i] = std::bit_cast<int32_t>(rest[1 + i]);
        }
        for (size_t i = 0; i < widths_.amounts; ++i) {
          continuous[env * widths_.amounts + i] =
              std::bit_cast<float>(rest[1 + widths_.choices + i]);
        }
      }
      if (std::ranges::count(orders_, Order::kStep) == 0) return absl::OkStatus();
      if (Abandonment::Abandoned()) return absl::AbortedError("the job was taken off this worker");
      ELIGO_RETURN_IF_ERROR(Advance({discrete, continuous}, out));
      for (int env = 0; env < range_.count; ++env) {
        if (orders_[env] != Order::kStep) continue;
        abandoned[env] = endings[env] != Ending::kNone;
        Follow(env, out);
      }
    }
  }

  const std::unique_ptr<Simulator> simulator_;
  const std::string name_;
  const EnvRange range_;
  const Widths widths_;
  const std::string owner_;
  const uint64_t most_steps_;  // In a log.
  std::vector<Episode> episodes_;
  std::vector<Words> logs_;  // Empty for an episode that is past the limit.
  std::vector<Order> orders_;
  std::vector<uint32_t> seeds_;  // Between calls, of each environment's next episode.
};

}  // namespace

std::unique_ptr<Environment> WithReplay(std::unique_ptr<Simulator> simulator, std::string_view name,
                                        const EnvRange& range) {
  return std::make_unique<Replay>(std::move(simulator), name, range);
}

}  // namespace eligo
