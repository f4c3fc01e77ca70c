// What passes between a batch of environments and its caller. The torch module and its CUDA kernels
// use it too, so it is free of Protobuf and Abseil.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace eligo {

enum class Ending : uint8_t {
  kNone,
  kTerminated,  // Also on the very step of the time limit.
  kTruncated,
  // The environment was between two episodes, and ignored its action. Nothing is learned from such
  // a step, and nothing carries over it. Only those that step in lockstep have any.
  kIdle,
};

constexpr bool EndsEpisode(Ending ending) {
  return ending == Ending::kTerminated || ending == Ending::kTruncated;
}

constexpr Ending EndingOf(bool terminated, bool out_of_time) {
  return terminated ? Ending::kTerminated : out_of_time ? Ending::kTruncated : Ending::kNone;
}

// Every span below belongs to the caller, and has one row per environment.

// A span is empty if the task has no such actions.
struct Actions {
  std::span<const int32_t> discrete;  // [envs, choices]
  std::span<const float> continuous;  // [envs, dimensions], within the task's bounds
};

// What the next actions are chosen from.
struct Observations {
  std::span<float> values;   // [envs, observation size]
  std::span<uint8_t> masks;  // [envs, options], 1 where legal; empty unless the task is masked
};

struct Transitions {
  std::span<double> rewards;  // [envs]
  std::span<Ending> endings;  // [envs]
  // [envs, observation size]. Written only in the rows of episodes that ended.
  std::span<float> last_observations;
  // Where an episode ended, this is the first observation of the next one, unless the next step is
  // idle.
  Observations next;
  // [envs, options], or empty if they are not wanted. The masks of the last observations, in the
  // rows of episodes that were cut off. They are 0 where the environment does not give them.
  std::span<uint8_t> last_masks;
};

// Whether a task has masks. Finding out may take a reset, so only a trial's copies are asked.
enum class Masks : uint8_t { kUnknown, kNone, kPresent };

// Which of a job's environments a batch holds. An environment's episodes depend on the seed, its
// own index and its actions. Unless they step in lockstep, they depend on nothing else in the
// batch.
struct EnvRange {
  uint64_t seed = 0;
  uint32_t first = 0;
  int count = 1;
  Masks masks = Masks::kUnknown;
  // Unless 0, a user's environments take it in turns to play the episodes of so many, as those
  // would: the first of each, then the second of each.
  int plays_for = 0;
  // Its process imports the environment anew, even where others are forks of one that has.
  bool apart = false;
  // Its Python hashes strings otherwise than the job's other processes do. It is apart, too.
  bool other_hashes = false;
  // In Python, only its first copy moves the random generators that the copies share.
  bool shielded = false;
  // A seed does not fix an episode, since a copy keeps something of its earlier ones.
  bool remembers = false;
};

// The memory of a batch of one built-in task, which a device may copy, step and copy back.
struct BuiltinMemory {
  struct Episode {
    uint64_t number;
    int64_t steps;
  };

  std::string_view name;
  int64_t max_steps = 0;
  std::span<const std::byte> rules;
  std::span<std::byte> states;
  std::span<Episode> episodes;
};

}  // namespace eligo
