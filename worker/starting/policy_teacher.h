#pragma once

#include <string_view>

#include "worker/rollout/setup.h"

namespace eligo {

// The policy in the file of `model.init_from` as a teacher, if it is one whose weights the job's
// model cannot take (see IsOtherActor). Otherwise null. WarmStart checks that it can teach.
TeacherFactory PolicyTeachers(const JobSetup& setup, std::string_view file);

}  // namespace eligo
