#include "worker/envs/gymnasium/launcher.h"

#include <future>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/envs/environment.h"

namespace eligo {

Launcher::Launched Launcher::Launch(const v1::EnvSpec& spec, const EnvRange& range,
                                    absl::Duration patience) {
  std::unique_lock lock(mutex_);
  if (!spec.code().empty() && folder_ == nullptr) {
    ELIGO_ASSIGN_OR_RETURN(folder_, CodeFolder::Create(code_.bytes(), spec.code(0)));
  }
  if (access_.fork && !std::exchange(begun_, true)) {
    auto second =
        std::async(std::launch::async, &Launcher::Import, this, spec, true, true, patience);
    ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Interpreter> first,
                           Import(spec, false, false, patience));
    spare_ = second.get();
    if (!spare_->ok()) return first;
    ELIGO_ASSIGN_OR_RETURN(const std::string imprint, first->Ask("imprint", patience));
    if ((**spare_)->Ask("imprint", patience).value_or("") != imprint) return first;
    ELIGO_ASSIGN_OR_RETURN(const std::string forks, first->Ask("fork", patience));
    if (forks != "yes") return first;
    origin_ = std::move(first);
  }
  if (origin_ != nullptr && !range.apart && !range.other_hashes) {
    Launched fork = origin_->Fork(patience);
    if (fork.ok()) return fork;
    origin_.reset();  // It may have been killed, which need not end the job.
  }
  if (range.other_hashes && spare_) return *std::exchange(spare_, std::nullopt);
  lock.unlock();
  return Import(spec, range.masks == Masks::kUnknown, range.other_hashes, patience);
}

Launcher::Launched Launcher::Import(const v1::EnvSpec& spec, bool trial, bool other_hashes,
                                    absl::Duration patience) const {
  // What comes before a colon is imported.
  const std::string name = absl::StrCat(spec.has_envpool() ? "envpool:" : "", NameOf(spec));
  ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Interpreter> python,
                         Interpreter::Start(name, other_hashes ? 1 : 0, patience, print_));
  const std::string load =
      absl::StrCat("load ", trial ? 1 : 0, " ", absl::BytesToHexString(name), " ",
                   absl::BytesToHexString(access_.module_dir), " ",
                   folder_ == nullptr ? "" : absl::BytesToHexString(folder_->archive().string()));
  ELIGO_RETURN_IF_ERROR(python->Ask(load, patience).status());
  return python;
}

}  // namespace eligo
