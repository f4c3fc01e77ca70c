#include "worker/envs/rewinding.h"

#include <algorithm>
#include <optional>

namespace eligo {
namespace {

using PlayRecord = RandomPlay::Record;

std::optional<PlayRecord> PlayFromTheStart(RandomPlay& play, size_t steps) {
  if (!play.Rewind().ok() || !play.PlayUntil(steps, kBriefPlay).ok()) return std::nullopt;
  return play.record;
}

// As far as both go.
bool Agree(const std::optional<PlayRecord>& one, const std::optional<PlayRecord>& other) {
  return one && other && std::ranges::equal(*one, *other, [](const auto& left, const auto& right) {
           const auto [a, b] = std::ranges::mismatch(left, right);
           return a == left.end() || b == right.end();
         });
}

}  // namespace

bool RemembersEpisodes(RandomPlay& played) {
  const PlayRecord first = played.record;
  const size_t steps = first.front().size();
  if (!Agree(first, PlayFromTheStart(played, steps))) return true;
  // A counter may act only now and then, or have just come round. So this is a prime.
  constexpr int kFurtherResets = 127;
  const auto deadline = std::chrono::steady_clock::now() + kBriefPlay;
  for (int i = 0; i < kFurtherResets && std::chrono::steady_clock::now() < deadline; ++i) {
    if (!played.Rewind().ok()) return true;
  }
  return !Agree(first, PlayFromTheStart(played, steps));
}

bool IdleStepsAct(RandomPlay& played, uint64_t clock) {
  if (played.idle_steps.empty()) return false;
  const PlayRecord first = played.record;
  const size_t steps = first.front().size();
  played.vary_idle_until = clock;
  const std::optional<PlayRecord> varied = PlayFromTheStart(played, steps);
  if (!varied || Agree(first, varied)) return false;
  // The difference is the actions' only if both plays repeat.
  const size_t reached = varied->front().size();
  if (!Agree(varied, PlayFromTheStart(played, reached))) return false;
  played.vary_idle_until = 0;
  return Agree(first, PlayFromTheStart(played, reached));
}

}  // namespace eligo
