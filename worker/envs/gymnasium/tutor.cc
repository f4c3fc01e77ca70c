#include "worker/envs/gymnasium/tutor.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/wording.h"
#include "worker/envs/gymnasium/code_folder.h"
#include "worker/envs/gymnasium/launcher.h"
#include "worker/envs/kinds/factory.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

constexpr absl::Duration kPatienceForLoading = absl::Minutes(10);

// So many lessons in a process's shared memory, as lessons.py lays them out.
class SharedLessons {
 public:
  // Begins the process's part, which the `command` names.
  static absl::StatusOr<SharedLessons> Open(std::unique_ptr<Interpreter> python,
                                            std::string_view command, const v1::EnvSpec& env,
                                            const v1::Task& task) {
    std::string json;
    ELIGO_RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
        task, &json, {.preserve_proto_field_names = true}));
    ELIGO_ASSIGN_OR_RETURN(
        const std::string answer,
        python->Ask(absl::StrCat(command, " ", env.history(), " ", json), kPatienceForLoading));
    SharedLessons shared(std::move(python), task);
    if (!absl::SimpleAtoi(answer, &shared.rows_))
      return absl::InternalError("Python miscounts its rows");
    const Widths& widths = shared.widths_;
    ELIGO_ASSIGN_OR_RETURN(
        shared.memory_,
        shared.python_->Share(
            4 + shared.rows_ * (4 * (widths.observation + widths.action) + widths.mask + 1)));
    return shared;
  }

  // Has Python work on the rows from `first` on. It is shown them if they have no actions yet.
  absl::Status Fill(Lessons& lessons, size_t first, bool shown, uint32_t seed,
                    absl::Duration patience) {
    if (shown) {
      ForEachList(lessons, first, [](std::span<std::byte> own, std::byte* shared, bool /*action*/) {
        std::ranges::copy(own, shared);
      });
    }
    ELIGO_RETURN_IF_ERROR(
        python_
            ->Ask(absl::StrCat("fill ", seed), patience, reinterpret_cast<const int32_t*>(memory_))
            .status());
    ForEachList(lessons, first, [&](std::span<std::byte> own, std::byte* shared, bool action) {
      if (action || !shown) std::copy_n(shared, own.size(), own.begin());
    });
    return absl::OkStatus();
  }

 private:
  SharedLessons(std::unique_ptr<Interpreter> python, const v1::Task& task)
      : python_(std::move(python)), widths_(task) {}

  template <typename Work>
  void ForEachList(Lessons& lessons, size_t first, const Work& work) const {
    std::byte* shared = memory_ + 4;  // After the number of the row at hand.
    const auto list = [&](auto& values, size_t width, bool action) {
      values.resize(std::max(values.size(), (first + rows_) * width));
      const auto own =
          std::as_writable_bytes(std::span(values).subspan(first * width, rows_ * width));
      work(own, std::exchange(shared, shared + own.size()), action);
    };
    list(lessons.observations, widths_.observation, false);
    list(lessons.choices, widths_.choices, true);
    list(lessons.amounts, widths_.amounts, true);
    list(lessons.masks, widths_.mask, false);
    list(lessons.moments, 1, false);
  }

  std::unique_ptr<Interpreter> python_;
  Widths widths_;
  size_t rows_ = 0;
  std::byte* memory_ = nullptr;
};

class PythonTeacher final : public Teacher {
 public:
  PythonTeacher(std::shared_ptr<Launcher> launcher, SharedLessons shared, std::string name,
                const v1::EnvSpec& env)
      : launcher_(std::move(launcher)),
        shared_(std::move(shared)),
        name_(std::move(name)),
        patience_(absl::Seconds(env.timeout_seconds())) {}

  absl::Status Label(Lessons& lessons, size_t first, uint32_t seed) override {
    return Annotate(shared_.Fill(lessons, first, /*shown=*/true, seed, patience_), name_);
  }

 private:
  const std::shared_ptr<Launcher> launcher_;  // Keeps the unpacked code.
  SharedLessons shared_;
  const std::string name_;
  const absl::Duration patience_;
};

// `kind` is the word for it in `--allow-env` and to Python, and `title` the one in messages.
TeacherFactory Players(std::string_view kind, std::string_view title, const std::string& name,
                       const v1::EnvSpec& env, const v1::Task& task,
                       const Surroundings& surroundings) {
  const auto launcher = std::make_shared<Launcher>(
      surroundings.access, surroundings.files[kCodeFile], surroundings.print);
  const std::string label = absl::StrCat(title, " ", Quoted(name));
  const auto make = [=](int steps, int envs) -> absl::StatusOr<std::unique_ptr<Teacher>> {
    ELIGO_RETURN_IF_ERROR(CheckAllowed(kind, name, env, launcher->access()));
    v1::EnvSpec module;
    module.set_factory(name);
    *module.mutable_code() = env.code();
    ELIGO_ASSIGN_OR_RETURN(auto python,
                           launcher->Launch(module, {.masks = Masks::kNone}, kPatienceForLoading));
    ELIGO_ASSIGN_OR_RETURN(
        SharedLessons shared,
        SharedLessons::Open(std::move(python), absl::StrCat(kind, " ", steps, " ", envs), env,
                            task));
    return std::make_unique<PythonTeacher>(launcher, std::move(shared), label, env);
  };
  return [=](int steps, int envs) -> absl::StatusOr<std::unique_ptr<Teacher>> {
    absl::StatusOr<std::unique_ptr<Teacher>> teacher = make(steps, envs);
    if (!teacher.ok()) return Annotate(teacher.status(), label);
    return teacher;
  };
}

}  // namespace

TeacherFactory PythonTeachers(const v1::JobSpec& spec, const v1::Task& task,
                              const Surroundings& surroundings) {
  return Players("teacher", "imitation.teacher", std::string(spec.imitation().teacher()),
                 spec.env(), task, surroundings);
}

TeacherFactory PythonOpponents(const std::string& name, const v1::EnvSpec& env,
                               const v1::Task& task, const Surroundings& surroundings) {
  return Players("opponent", "the opponent", name, env, task, surroundings);
}

absl::StatusOr<Lessons> ReadDemonstrations(const v1::JobSpec& spec, const v1::Task& task,
                                           const Surroundings& surroundings) {
  ELIGO_ASSIGN_OR_RETURN(const auto folder,
                         CodeFolder::Create(surroundings.files[kDemonstrationsFile].bytes(),
                                            std::string(spec.imitation().demonstrations())));
  Launcher launcher({}, {}, surroundings.print);
  ELIGO_ASSIGN_OR_RETURN(auto python, launcher.Launch({}, {}, kPatienceForLoading));
  const std::string command =
      absl::StrCat("demonstrate ", absl::BytesToHexString(folder->archive().string()));
  ELIGO_ASSIGN_OR_RETURN(SharedLessons shared,
                         SharedLessons::Open(std::move(python), command, spec.env(), task));
  Lessons lessons;
  ELIGO_RETURN_IF_ERROR(shared.Fill(lessons, 0, /*shown=*/false, 0, kPatienceForLoading));
  return lessons;
}

}  // namespace eligo
