#include "client/run_writer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"

namespace eligo {
namespace {

using Piece = v1::DownloadRunResponse;

// Empty for a kind of file that only a later version knows.
std::filesystem::path PathOf(const Piece& piece) {
  switch (piece.file()) {
    case Piece::FILE_JOB:
      return run_files::kJob;
    case Piece::FILE_INIT:
      return run_files::kInit;
    case Piece::FILE_WEIGHTS:
      return run_files::kWeights;
    case Piece::FILE_DEMONSTRATIONS:
      return run_files::kDemonstrations;
    case Piece::FILE_CODE:
      return run_files::kCode;
    case Piece::FILE_POLICY:
      return run_files::kPolicy;
    case Piece::FILE_BEST:
      return run_files::kBest;
    case Piece::FILE_PROGRESS:
      return run_files::kProgress;
    case Piece::FILE_EVALUATION:
      return run_files::kEvaluation;
    case Piece::FILE_TENSORBOARD:
      return std::filesystem::path(run_files::kTensorBoard) / run_files::EventFileName(0);
    case Piece::FILE_REPORT:
      return run_files::kReport;
    case Piece::FILE_CHECKPOINT:
      return std::filesystem::path(run_files::kCheckpoints) /
             run_files::CheckpointName(piece.update());
    case Piece::FILE_REPLAY:
      return std::filesystem::path(run_files::kCheckpoints) /
             run_files::ReplayPieceName(piece.update());
    default:
      return {};
  }
}

}  // namespace

RunWriter::~RunWriter() {
  std::error_code ignored;
  for (const std::filesystem::path& path : replay_) std::filesystem::remove(path, ignored);
  if (!replay_.empty()) std::filesystem::remove(folder_ / run_files::kCheckpoints, ignored);
}

absl::Status RunWriter::Begin() {
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder_));
  if (std::error_code error; std::filesystem::is_empty(folder_, error)) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat(folder_.string(), " is not empty; name another folder"));
}

absl::Status RunWriter::Add(const Piece& piece) {
  const std::filesystem::path path = PathOf(piece);
  if (path.empty()) return absl::OkStatus();
  if (!files_.contains(path)) {
    ELIGO_RETURN_IF_ERROR(CommitReplay());
    const bool may_hold_secrets =
        piece.file() == Piece::FILE_JOB || piece.file() == Piece::FILE_CODE ||
        piece.file() == Piece::FILE_DEMONSTRATIONS || piece.file() == Piece::FILE_CHECKPOINT ||
        piece.file() == Piece::FILE_REPLAY;
    ELIGO_ASSIGN_OR_RETURN(
        AtomicFile file,
        AtomicFile::Create(folder_, may_hold_secrets ? Readers::kOwner : Readers::kAnyone));
    files_.emplace(path, std::move(file));
  }
  return files_.at(path).Write(piece.data());
}

absl::Status RunWriter::CommitReplay() {
  const auto last = std::ranges::find_if(files_, [](const auto& file) {
    return file.first.extension() == run_files::kReplayExtension;
  });
  if (last == files_.end()) return absl::OkStatus();
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder_ / run_files::kCheckpoints));
  ELIGO_RETURN_IF_ERROR(last->second.Commit(replay_.emplace_back(folder_ / last->first)));
  files_.erase(last);
  return absl::OkStatus();
}

absl::Status RunWriter::Commit() {
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder_ / run_files::kCheckpoints));
  for (auto& [path, file] : files_) {
    ELIGO_RETURN_IF_ERROR(MakeFolder((folder_ / path).parent_path()));
    ELIGO_RETURN_IF_ERROR(file.Commit(folder_ / path));
  }
  replay_.clear();
  return absl::OkStatus();
}

}  // namespace eligo
