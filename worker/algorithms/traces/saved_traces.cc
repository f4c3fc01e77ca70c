#include "worker/algorithms/traces/saved_traces.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/status_macros.h"
#include "worker/algorithms/traces/settings.h"

namespace eligo::traces {
namespace {

// Of one environment's traces.
size_t RowBytes(const JobSetup& setup) {
  return LayoutOf(setup).size * SizeOf(setup.graph.parameters.type());
}

}  // namespace

SectionWriter WriteTraces(const JobSetup& setup,
                          std::function<absl::Status(std::span<std::byte>)> write) {
  return {kTracesSection, setup.config.envs * RowBytes(setup), std::move(write)};
}

absl::Status ReadTraces(const JobSetup& setup, Sections& sections,
                        std::span<const uint8_t> abandoned,
                        absl::FunctionRef<absl::Status(std::string_view)> restore) {
  ELIGO_ASSIGN_OR_RETURN(const std::string_view saved, sections.Take(kTracesSection));
  const size_t row = RowBytes(setup);
  if (saved.size() != abandoned.size() * row) {
    return absl::InvalidArgumentError(absl::StrCat("it has traces of ", saved.size(),
                                                   " bytes, but the shard is for ",
                                                   abandoned.size() * row));
  }
  ELIGO_RETURN_IF_ERROR(ForEachPiece(saved, [&](std::string_view piece) {
    const auto finite = [&]<typename Real>(Real) { return AllFinite(ValuesIn<Real>(piece)); };
    return WithReal(setup.graph.parameters.type(), finite)
               ? absl::OkStatus()
               : absl::DataLossError("its traces are not finite");
  }));
  if (std::ranges::count(abandoned, 0) == std::ssize(abandoned)) return restore(saved);
  Buffer cleared = Spool().CopyOf(saved);
  for (size_t env = 0; env < abandoned.size(); ++env) {
    if (abandoned[env] == 0) continue;
    std::ranges::fill(cleared.Mutable<char>().subspan(env * row, row), 0);
    PageOut(cleared.bytes().substr(env * row, row));
  }
  return restore(cleared.bytes());
}

}  // namespace eligo::traces
