// Counter-based random numbers: a draw is a pure function of what it is for. Nothing has to be
// saved, and no stream depends on which worker or thread runs it.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

// Marks a function that CUDA kernels may call too. A constexpr one needs no mark.
#ifdef __CUDACC__
#define ELIGO_ANYWHERE __host__ __device__
#else
#define ELIGO_ANYWHERE
#endif

namespace eligo {

using RandomBlock = std::array<uint32_t, 4>;

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
constexpr RandomBlock Philox(RandomBlock counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

// The numbers are part of every result, and never change.
enum class Purpose : uint32_t {
  kInitialWeights = 1,  // index: the tensor; step: 0
  kAction = 2,          // index: the environment; step: how many steps it has taken
  kReset = 3,           // index: the environment; step: the episode's number
  kDynamics = 4,        // index: the environment; step: how many steps it has taken
  kShuffle = 5,         // index: a shard's first environment; step: the epoch's number in the job
  kHeldNoise = 6,       // index: the environment; step: how many holds it has had
  kMaking = 7,          // index: the environment; step: 0
  // These three have a shard's first environment as their index, and the update's number as their
  // step.
  kReplay = 8,
  kNextAction = 9,
  kActorAction = 10,
  kLessons = 11,   // index: a shard's first environment; step: the update's place in the job
  kTeacher = 12,   // index: a shard's first environment; step: the rollout's first
  kOpponent = 13,  // index: the environment; step: the episode's number
};

// The draws of one seed, purpose, index and step. Holds 2^30 words.
class RandomStream {
 public:
  constexpr RandomStream(uint64_t seed, Purpose purpose, uint32_t index, uint64_t step)
      : seed_(seed),
        counter_{static_cast<uint32_t>(purpose) << 28, index, static_cast<uint32_t>(step),
                 static_cast<uint32_t>(step >> 32)} {}

  constexpr uint32_t Bits32() {
    if (used_ == block_.size()) {
      block_ = Philox(counter_, seed_);
      ++counter_[0];
      used_ = 0;
    }
    return block_[used_++];
  }

  // From the stream's start, goes on as if so many words had been drawn.
  constexpr void Skip(uint32_t words) {
    counter_[0] += words / block_.size();
    for (size_t i = 0; i < words % block_.size(); ++i) Bits32();
  }

  constexpr uint64_t Bits64() {
    const uint64_t high = Bits32();
    return high << 32 | Bits32();
  }

  // In (0, 1), in steps of 2^-32.
  constexpr double Uniform() { return (Bits32() + 0.5) * 0x1p-32; }
  constexpr double Uniform(double low, double high) { return low + (high - low) * Uniform(); }

  // Standard normal, by the Box-Muller transform.
  ELIGO_ANYWHERE double Normal() {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

 private:
  uint64_t seed_;
  RandomBlock counter_;
  RandomBlock block_{};
  size_t used_ = 4;
};

}  // namespace eligo
