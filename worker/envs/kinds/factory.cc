#include "worker/envs/kinds/factory.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/option_variables.h"
#include "core/job/wording.h"
#include "worker/envs/gymnasium/bridge.h"
#include "worker/envs/history.h"
#include "worker/envs/kinds/plugin.h"
#include "worker/envs/lockstep.h"
#include "worker/envs/replay.h"

namespace eligo {
namespace {

const google::protobuf::FieldDescriptor* KindField(const v1::EnvSpec& spec) {
  return v1::EnvSpec::descriptor()->FindFieldByNumber(spec.kind_case());
}

absl::StatusOr<std::unique_ptr<Simulator>> MakeSimulator(
    const v1::EnvSpec& spec, const EnvRange& range, const std::shared_ptr<Launcher>& launcher) {
  const EnvAccess& access = launcher->access();
  ELIGO_RETURN_IF_ERROR(CheckAllowed(KindField(spec)->name(), NameOf(spec), spec, access));
  ELIGO_ASSIGN_OR_RETURN(const v1::EnvSpec filled, WithVariables(spec));
  return spec.has_plugin() ? MakePlugin(filled, range, access.plugin_dirs)
                           : MakeGymnasium(filled, range, launcher);
}

absl::StatusOr<std::unique_ptr<Environment>> MakeBare(const v1::EnvSpec& spec,
                                                      const EnvRange& range,
                                                      const std::shared_ptr<Launcher>& launcher) {
  if (!launcher->access().video.empty() && !spec.has_gymnasium() && !spec.has_factory()) {
    return absl::InvalidArgumentError(
        "--video needs env.gymnasium or env.factory; no other kind is recorded");
  }
  if (spec.has_builtin() || KindField(spec) == nullptr) return MakeBuiltin(spec, range);
  absl::StatusOr<std::unique_ptr<Simulator>> simulator = MakeSimulator(spec, range, launcher);
  if (!simulator.ok()) {
    return Annotate(simulator.status(),
                    absl::StrCat("env.", KindField(spec)->name(), " ", Quoted(NameOf(spec))));
  }
  return (StepsInLockstep(spec) ? InLockstep : WithReplay)(*std::move(simulator), NameOf(spec),
                                                           range);
}

}  // namespace

absl::Status CheckAllowed(std::string_view kind, std::string_view what, const v1::EnvSpec& spec,
                          const EnvAccess& access) {
  const std::string code = spec.code().empty() ? "" : absl::StrCat("code:", spec.code(0), ":");
  const std::string name = absl::StrCat(code, kind, ":", what);
  // A glob would see only what comes before it.
  if (name.find('\0') != name.npos) return absl::InvalidArgumentError("it holds a null character");
  const auto matches = [&](const std::string& glob) {
    return (code.empty() || glob.starts_with("code:")) &&
           fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  if (std::ranges::any_of(access.allowed, matches)) return absl::OkStatus();
  if (!code.empty()) {
    return absl::FailedPreconditionError(
        "the job brings its own code, which is not allowed here; if you trust it, add --allow-env "
        "'code:*'");
  }
  // The name comes from a stranger, and the flag may be pasted into a shell.
  const std::string glob = absl::StrReplaceAll(
      name,
      {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"'", "'\\''"}, {"\n", "?"}});
  return absl::FailedPreconditionError(
      absl::StrCat("it is code, and is not allowed here; if you trust it, add --allow-env '",
                   Printable(glob, 512), "'"));
}

EnvironmentFactory FactoryWith(EnvAccess access, Buffer code, Printer print) {
  return
      [launcher = std::make_shared<Launcher>(std::move(access), std::move(code), std::move(print))](
          const v1::EnvSpec& spec,
          const EnvRange& range) -> absl::StatusOr<std::unique_ptr<Environment>> {
        ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Environment> environment,
                               MakeBare(spec, range, launcher));
        if (!spec.has_history()) return environment;
        return WithHistory(std::move(environment), range.count, spec.history(),
                           spec.final_observation() == v1::FINAL_OBSERVATION_PREVIOUS);
      };
}

absl::StatusOr<std::unique_ptr<Environment>> MakeEnvironment(const v1::EnvSpec& spec,
                                                             const EnvRange& range) {
  return FactoryWith({})(spec, range);
}

}  // namespace eligo
