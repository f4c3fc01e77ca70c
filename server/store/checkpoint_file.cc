#include "server/store/checkpoint_file.h"

#include <algorithm>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/spool.h"
#include "core/base/status_macros.h"
#include "core/formats/sections.h"
#include "core/job/secrets.h"
#include "core/job/upgrades.h"
#include "core/learning/tally.h"

namespace eligo {
namespace {

constexpr std::string_view kMagic = "ELIGOCKP";
constexpr uint32_t kFormatVersion = 2;
constexpr size_t kWord = sizeof(uint32_t);

// In the order of version 1, where each shard's follows.
constexpr std::array<std::string_view, 3> kWeightSections = {
    "parameters", "normalizer.observations", "normalizer.returns"};
constexpr std::array<std::string_view, 2> kMomentSections = {"optimizer.first_moment",
                                                             "optimizer.second_moment"};

constexpr std::string_view kBestPrefix = "best.";
constexpr std::string_view kReplaySection = "replay";

std::string ShardSection(size_t shard) { return absl::StrCat("shard.", shard); }

std::string Word(uint32_t value) { return {reinterpret_cast<const char*>(&value), kWord}; }

uint32_t TakeWord(std::string_view& bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data(), kWord);
  bytes.remove_prefix(kWord);
  return value;
}

void NameSectionsOfVersion1(v1::CheckpointHeader& header) {
  std::vector<std::string> names(kWeightSections.begin(), kWeightSections.end());
  names.insert(names.end(), kMomentSections.begin(), kMomentSections.end());
  for (size_t shard = 0; std::ssize(names) < header.buffer_sizes_size(); ++shard) {
    names.push_back(ShardSection(shard));
  }
  for (int i = 0; i < header.buffer_sizes_size(); ++i) {
    AddSection(names[i], header.buffer_sizes(i), *header.mutable_sections());
  }
}

absl::StatusOr<Buffer> TakeCopy(Sections& sections, std::string_view name) {
  ELIGO_ASSIGN_OR_RETURN(const std::string_view bytes, sections.Take(name));
  Buffer copy = Buffer::CopyOf(bytes);
  PageOut(bytes);
  return copy;
}

absl::StatusOr<Weights> TakeWeights(Sections& sections, std::string_view prefix,
                                    const Layout& layout) {
  std::vector<Buffer> buffers;
  for (const std::string_view name : kWeightSections) {
    ELIGO_ASSIGN_OR_RETURN(buffers.emplace_back(), TakeCopy(sections, absl::StrCat(prefix, name)));
  }
  return layout.ReadWeights(buffers);
}

absl::Status ReadSections(Sections& sections, Checkpoint& checkpoint) {
  const v1::JobSpec& spec = checkpoint.header.spec();
  ELIGO_ASSIGN_OR_RETURN(checkpoint.weights, TakeWeights(sections, "", checkpoint.layout));
  if (checkpoint.header.tally().has_best()) {
    ELIGO_ASSIGN_OR_RETURN(checkpoint.best, TakeWeights(sections, kBestPrefix, checkpoint.layout));
  }

  ELIGO_ASSIGN_OR_RETURN(Buffer first, TakeCopy(sections, kMomentSections[0]));
  ELIGO_ASSIGN_OR_RETURN(Buffer second, TakeCopy(sections, kMomentSections[1]));
  ELIGO_ASSIGN_OR_RETURN(
      checkpoint.optimizer,
      OptimizerState::Of(spec.optimizer().kind(), checkpoint.layout.gradient, std::move(first),
                         std::move(second), checkpoint.header.optimizer_steps()));

  Spool spool;
  for (int shard = 0; shard < spec.rollout().shards(); ++shard) {
    ELIGO_ASSIGN_OR_RETURN(const std::string_view state, sections.Take(ShardSection(shard)));
    checkpoint.shards.push_back(spool.CopyOf(state));
  }
  if (KeepsReplay(checkpoint.header.blueprint())) {
    ELIGO_ASSIGN_OR_RETURN(const std::string_view index, sections.Take(kReplaySection));
    if (!checkpoint.replay.index.ParseFromString(index) ||
        !IsSound(checkpoint.replay.index, spec.rollout().shards())) {
      return absl::DataLossError("the index of its replay cannot be read");
    }
  }
  return sections.CheckAllTaken();
}

absl::StatusOr<Checkpoint> ParseBody(uint32_t version, std::string_view body) {
  Checkpoint checkpoint;
  v1::CheckpointHeader& header = checkpoint.header;
  const uint32_t header_size = TakeWord(body);
  if (header_size > body.size() || !header.ParseFromString(body.substr(0, header_size))) {
    return absl::DataLossError("its header cannot be read");
  }
  body.remove_prefix(header_size);
  ELIGO_ASSIGN_OR_RETURN(*header.mutable_spec(), ResolveStoredJob(header.spec()));
  ELIGO_ASSIGN_OR_RETURN(checkpoint.layout, Layout::Of(header.spec(), header.blueprint()));
  if (!IsSound(header.tally())) {
    return absl::DataLossError("its header contradicts itself");
  }
  if (version == 1) NameSectionsOfVersion1(header);
  ELIGO_ASSIGN_OR_RETURN(Sections sections, Sections::Cut(header.sections(), body));
  ELIGO_RETURN_IF_ERROR(ReadSections(sections, checkpoint));
  header.clear_optimizer_steps();
  header.clear_buffer_sizes();
  header.clear_sections();
  return checkpoint;
}

}  // namespace

absl::Status WriteCheckpointFile(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  v1::CheckpointHeader header = checkpoint.header;
  for (const int64_t steps : checkpoint.optimizer.steps) header.add_optimizer_steps(steps);
  std::vector<Buffer> buffers;
  const auto add = [&](std::string_view name, const Buffer& buffer) {
    AddSection(name, buffer.size(), *header.mutable_sections());
    buffers.push_back(buffer);
  };
  const auto add_weights = [&](std::string_view prefix, const Weights& weights) {
    std::vector<Buffer> parts;
    Attach(weights, parts);
    for (size_t i = 0; i < parts.size(); ++i)
      add(absl::StrCat(prefix, kWeightSections[i]), parts[i]);
  };
  add_weights("", checkpoint.weights);
  if (header.tally().has_best()) add_weights(kBestPrefix, checkpoint.best);
  add(kMomentSections[0], checkpoint.optimizer.first_moment.buffer());
  add(kMomentSections[1], checkpoint.optimizer.second_moment.buffer());
  for (size_t i = 0; i < checkpoint.shards.size(); ++i) add(ShardSection(i), checkpoint.shards[i]);
  if (KeepsReplay(header.blueprint())) {
    add(kReplaySection, Buffer::CopyOf(checkpoint.replay.index.SerializeAsString()));
  }

  ELIGO_ASSIGN_OR_RETURN(AtomicFile file,
                         AtomicFile::Create(path.parent_path(), ReadersOf(header.spec())));
  absl::crc32c_t checksum{0};
  const auto write = [&](std::string_view bytes) {
    return ForEachPiece(bytes, [&](std::string_view piece) {
      checksum = absl::ExtendCrc32c(checksum, piece);
      return file.Write(piece);
    });
  };
  const std::string text = header.SerializeAsString();
  ELIGO_RETURN_IF_ERROR(write(absl::StrCat(kMagic, Word(kFormatVersion), Word(text.size()), text)));
  for (const Buffer& buffer : buffers) ELIGO_RETURN_IF_ERROR(write(buffer.bytes()));
  ELIGO_RETURN_IF_ERROR(file.Write(Word(static_cast<uint32_t>(checksum))));
  return file.Commit(path);
}

absl::StatusOr<Checkpoint> ParseCheckpoint(std::string_view file) {
  if (file.size() < kMagic.size() + 3 * kWord || !file.starts_with(kMagic)) {
    return absl::DataLossError("it does not begin as a checkpoint does");
  }
  std::string_view trailer = file.substr(file.size() - kWord);
  file.remove_suffix(kWord);
  if (TakeWord(trailer) != Crc32c(file)) {
    return absl::DataLossError("its checksum does not match");
  }
  file.remove_prefix(kMagic.size());
  const uint32_t version = TakeWord(file);
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format ", version,
                                                      ", and this eligo reads up to ",
                                                      kFormatVersion, "; upgrade eligo"));
  }
  absl::StatusOr<Checkpoint> checkpoint = ParseBody(version, file);
  if (checkpoint.ok() || absl::IsFailedPrecondition(checkpoint.status())) return checkpoint;
  return absl::DataLossError(checkpoint.status().message());
}

absl::StatusOr<Checkpoint> ReadCheckpointFile(const std::filesystem::path& path) {
  ELIGO_ASSIGN_OR_RETURN(const Buffer file, Spool().Read(path));
  return ParseCheckpoint(file.bytes());
}

}  // namespace eligo
