#include "worker/rollout/saved_shard.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/status_macros.h"
#include "worker/rollout/notebook.h"

namespace eligo {
namespace {

ShardIdentity IdentityOf(const JobSetup& setup, const EnvRange& range) {
  return {.seed = range.seed,
          .first_env = range.first,
          .envs = static_cast<uint64_t>(range.count),
          .value_bytes = SizeOf(setup.graph.parameters.type())};
}

std::string Describe(const ShardIdentity& identity) {
  return absl::StrCat("seed ", identity.seed, " with ", identity.envs, " environments from ",
                      identity.first_env, " and values of ", identity.value_bytes, " bytes");
}

bool IsPossible(const EpisodeProgress& episode) {
  return std::isfinite(episode.total_reward) && std::isfinite(episode.discounted_return) &&
         episode.intensity >= 0 && episode.intensity <= 1 && episode.length >= 0 &&
         episode.length < int64_t{1} << 62;
}

absl::Status AboutSavedState(const absl::Status& status) {
  return Annotate(status,
                  absl::IsDataLoss(status) ? "its saved state is damaged" : "its saved state");
}

absl::Status ReadEpisodes(Sections& sections, std::span<EpisodeProgress> episodes) {
  ELIGO_ASSIGN_OR_RETURN(const std::string_view bytes, sections.Take(kEpisodesSection));
  const std::span saved = ValuesIn<EpisodeProgress>(bytes);
  if (bytes.size() != episodes.size_bytes() || !std::ranges::all_of(saved, IsPossible)) {
    return absl::DataLossError("an episode's progress is out of range");
  }
  std::ranges::copy(saved, episodes.begin());
  return absl::OkStatus();
}

absl::Status ReadStates(Sections& sections, DataType type, std::span<std::byte> states) {
  if (states.empty()) return absl::OkStatus();
  ELIGO_ASSIGN_OR_RETURN(const std::string_view bytes, sections.Take(kStatesSection));
  const auto finite = [&]<typename Real>(Real) { return AllFinite(ValuesIn<Real>(bytes)); };
  if (bytes.size() != states.size() || !WithReal(type, finite)) {
    return absl::DataLossError("the model's states are of another size, or not finite");
  }
  std::ranges::copy(std::as_bytes(std::span(bytes)), states.begin());
  return absl::OkStatus();
}

}  // namespace

EnvRange RangeOf(const JobSetup& setup, int shard) {
  const int envs = setup.config.envs;
  return {.seed = setup.spec.seed(), .first = static_cast<uint32_t>(shard) * envs, .count = envs};
}

double EstimateSavedShard(const JobSetup& setup) {
  // A guess, since only the environment knows.
  const double environment = 64 + 4.0 * setup.graph.observation_size();
  const double state = 1.0 * SizeOf(setup.graph.parameters.type()) * setup.graph.state_size;
  return setup.config.envs * (sizeof(EpisodeProgress) + environment + state) +
         Notebook::EstimateBytes(setup);
}

absl::StatusOr<Buffer> SaveShard(const JobSetup& setup, const CheckedEnvironment& environment,
                                 std::span<const EpisodeProgress> episodes,
                                 std::span<const std::byte> states,
                                 std::vector<SectionWriter> sections, Spool* spool) {
  const std::string state = environment.unchecked().Save();
  sections.push_back(SectionWriter::Copying(kEpisodesSection, std::as_bytes(episodes)));
  if (!states.empty()) sections.push_back(SectionWriter::Copying(kStatesSection, states));
  sections.push_back(SectionWriter::Copying(kEnvironmentSection, std::as_bytes(std::span(state))));
  return EncodeShardState(IdentityOf(setup, environment.range()), environment.clock(), sections,
                          spool);
}

absl::StatusOr<int> RestoreShard(const JobSetup& setup, const Buffer& saved,
                                 CheckedEnvironment& environment, const Observations& current,
                                 std::span<EpisodeProgress> episodes, std::span<std::byte> states,
                                 SectionReader read_sections) {
  absl::StatusOr<ShardState> state = DecodeShardState(saved);
  if (!state.ok()) return AboutSavedState(state.status());
  if (const ShardIdentity mine = IdentityOf(setup, environment.range()); state->identity != mine) {
    return absl::InvalidArgumentError(absl::StrCat("its saved state is for ",
                                                   Describe(state->identity),
                                                   ", but the shard is for ", Describe(mine)));
  }
  const absl::StatusOr<std::string_view> environments = state->sections.Take(kEnvironmentSection);
  if (!environments.ok()) return AboutSavedState(environments.status());
  ELIGO_RETURN_IF_ERROR(AboutSavedState(ReadEpisodes(state->sections, episodes)));
  ELIGO_RETURN_IF_ERROR(
      AboutSavedState(ReadStates(state->sections, setup.graph.parameters.type(), states)));

  std::vector<uint8_t> abandoned(episodes.size());
  ELIGO_RETURN_IF_ERROR(environment.Restore(*environments, state->clock, current, abandoned));
  const size_t state_bytes = states.size() / episodes.size();
  for (size_t env = 0; env < episodes.size(); ++env) {
    if (abandoned[env] == 0) continue;
    episodes[env] = {};
    std::ranges::fill(states.subspan(env * state_bytes, state_bytes), std::byte{0});
  }
  ELIGO_RETURN_IF_ERROR(AboutSavedState(read_sections(state->sections, abandoned)));
  ELIGO_RETURN_IF_ERROR(AboutSavedState(state->sections.CheckAllTaken()));
  return std::ssize(abandoned) - std::ranges::count(abandoned, 0);
}

}  // namespace eligo
