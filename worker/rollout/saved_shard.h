// The part of a shard's saved state that every algorithm has: its environments, their episodes in
// progress, and a recurrent model's states.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/formats/shard_state.h"
#include "worker/rollout/episode.h"
#include "worker/rollout/setup.h"

namespace eligo {

// The environments of that shard.
EnvRange RangeOf(const JobSetup& setup, int shard);

// About how many bytes that part takes.
double EstimateSavedShard(const JobSetup& setup);

// With the algorithm's own sections.
absl::StatusOr<Buffer> SaveShard(const JobSetup& setup, const CheckedEnvironment& environment,
                                 std::span<const EpisodeProgress> episodes,
                                 std::span<const std::byte> states,
                                 std::vector<SectionWriter> sections, Spool* spool);

// Takes the algorithm's own sections. `abandoned` [envs] is set where an episode had to begin anew.
using SectionReader =
    absl::FunctionRef<absl::Status(Sections& sections, std::span<const uint8_t> abandoned)>;

// Decodes and checks all of it. Brings the environments back, and writes their `current`
// observations, `episodes` and `states`. Returns how many episodes had to begin anew. Fails with
// DataLoss if the bytes are damaged, and with InvalidArgument if they are another shard's.
absl::StatusOr<int> RestoreShard(const JobSetup& setup, const Buffer& saved,
                                 CheckedEnvironment& environment, const Observations& current,
                                 std::span<EpisodeProgress> episodes, std::span<std::byte> states,
                                 SectionReader read_sections);

}  // namespace eligo
