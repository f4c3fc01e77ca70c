#include "worker/envs/random_play.h"

#include <algorithm>
#include <utility>

#include "absl/crc/crc32c.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "worker/envs/widths.h"

namespace eligo {

RandomPlay::RandomPlay(std::unique_ptr<CheckedEnvironment> checked)
    : environment(std::move(checked)),
      record(environment->range().count),
      observations_(record.size() * Widths(environment->unchecked().task()).observation),
      last_observations_(observations_.size()),
      masks_(record.size() * Widths(environment->unchecked().task()).mask),
      rewards_(record.size()),
      endings_(record.size()) {}

absl::Status RandomPlay::Start(size_t steps, std::chrono::milliseconds time) {
  ELIGO_RETURN_IF_ERROR(environment->Start(current()));
  start_ = environment->unchecked().Save();
  return PlayUntil(steps, time);
}

absl::Status RandomPlay::Rewind() {
  record.assign(record.size(), {});
  episodes = 0;
  std::vector<uint8_t> abandoned(record.size());
  ELIGO_RETURN_IF_ERROR(environment->Restore(start_, 0, current(), abandoned));
  if (std::ranges::count(abandoned, 1) == 0) return absl::OkStatus();
  return absl::AbortedError("the same seed began another episode");
}

absl::Status RandomPlay::PlayUntil(uint64_t clock, std::chrono::milliseconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (environment->clock() < clock) {
    DrawActions();
    const std::vector<float> seen = observations_;
    ELIGO_RETURN_IF_ERROR(environment->Step({options_, amounts_},
                                            {rewards_, endings_, last_observations_, current()}));
    for (size_t env = 0; env < record.size(); ++env) {
      absl::crc32c_t hash{0};
      for (const std::span<const std::byte> rows :
           {std::as_bytes(std::span(seen)), std::as_bytes(std::span(rewards_)),
            std::as_bytes(std::span(endings_))}) {
        const size_t width = rows.size() / record.size();
        hash = absl::ExtendCrc32c(hash, {reinterpret_cast<const char*>(&rows[env * width]), width});
      }
      record[env].push_back(static_cast<uint32_t>(hash));
      episodes += EndsEpisode(endings_[env]) ? 1 : 0;
      if (endings_[env] == Ending::kIdle) idle_steps.emplace(environment->clock() - 1, env);
    }
    if (first_episode_steps == 0 && EndsEpisode(endings_[0]))
      first_episode_steps = record[0].size();
    if (std::chrono::steady_clock::now() >= deadline) break;
  }
  return absl::OkStatus();
}

void RandomPlay::DrawActions() {
  options_.clear();
  amounts_.clear();
  const EnvRange& range = environment->range();
  const v1::Task& task = environment->unchecked().task();
  const v1::ContinuousActions& box = ContinuousOf(task);
  for (int env = 0, mask = 0; env < range.count; ++env) {
    const uint64_t clock = environment->clock();
    const bool varied = clock < vary_idle_until && idle_steps.contains({clock, env});
    RandomStream random(range.seed + (varied ? 1 : 0), Purpose::kAction, range.first + env, clock);
    for (const int size : task.discrete().sizes()) {
      std::vector<int32_t> legal;
      for (int option = 0; option < size; ++option) {
        if (masks_.empty() || masks_[mask++] != 0) legal.push_back(option);
      }
      options_.push_back(legal[static_cast<size_t>(random.Uniform() * legal.size())]);
    }
    for (int i = 0; i < box.low_size(); ++i) {
      amounts_.push_back(std::clamp<float>(random.Normal(), box.low(i), box.high(i)));
    }
  }
}

}  // namespace eligo
