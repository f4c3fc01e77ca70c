#include "worker/envs/kinds/factory.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/wording.h"
#include "worker/envs/gymnasium/bridge.h"
#include "worker/envs/history.h"
#include "worker/envs/kinds/plugin.h"
#include "worker/envs/replay.h"

namespace eligo {
namespace {

const google::protobuf::FieldDescriptor* KindField(const v1::EnvSpec& spec) {
  return v1::EnvSpec::descriptor()->FindFieldByNumber(spec.kind_case());
}

absl::Status CheckAllowed(const std::string& name, const EnvAccess& access) {
  // A glob would see only what comes before it.
  if (name.find('\0') != name.npos) return absl::InvalidArgumentError("it holds a null character");
  const auto matches = [&](const std::string& glob) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  if (std::ranges::any_of(access.allowed, matches)) return absl::OkStatus();
  // The name comes from a stranger, and the flag may be pasted into a shell.
  const std::string glob = absl::StrReplaceAll(
      name,
      {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"'", "'\\''"}, {"\n", "?"}});
  return absl::FailedPreconditionError(
      absl::StrCat("it is code, and is not allowed here; if you trust it, add --allow-env '",
                   Printable(glob, 512), "'"));
}

absl::StatusOr<std::unique_ptr<Simulator>> MakeSimulator(const v1::EnvSpec& spec,
                                                         const EnvRange& range,
                                                         const EnvAccess& access) {
  ELIGO_RETURN_IF_ERROR(
      CheckAllowed(absl::StrCat(KindField(spec)->name(), ":", NameOf(spec)), access));
  return spec.has_plugin() ? MakePlugin(spec, range.count, access.plugin_dirs)
                           : MakeGymnasium(spec, range, access);
}

absl::StatusOr<std::unique_ptr<Environment>> MakeBare(const v1::EnvSpec& spec,
                                                      const EnvRange& range,
                                                      const EnvAccess& access) {
  if (!access.video.empty() && !spec.has_gymnasium() && !spec.has_factory()) {
    return absl::InvalidArgumentError("--video needs a Gymnasium environment; no others render");
  }
  if (spec.has_builtin() || KindField(spec) == nullptr) return MakeBuiltin(spec, range);
  absl::StatusOr<std::unique_ptr<Simulator>> simulator = MakeSimulator(spec, range, access);
  if (!simulator.ok()) {
    return Annotate(simulator.status(),
                    absl::StrCat("env.", KindField(spec)->name(), " ", Quoted(NameOf(spec))));
  }
  return WithReplay(*std::move(simulator), NameOf(spec), range);
}

}  // namespace

EnvironmentFactory FactoryWith(EnvAccess access) {
  return [access = std::move(access)](
             const v1::EnvSpec& spec,
             const EnvRange& range) -> absl::StatusOr<std::unique_ptr<Environment>> {
    ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Environment> environment, MakeBare(spec, range, access));
    if (!spec.has_history()) return environment;
    return WithHistory(std::move(environment), range.count, spec.history());
  };
}

absl::StatusOr<std::unique_ptr<Environment>> MakeEnvironment(const v1::EnvSpec& spec,
                                                             const EnvRange& range) {
  return FactoryWith({})(spec, range);
}

}  // namespace eligo
