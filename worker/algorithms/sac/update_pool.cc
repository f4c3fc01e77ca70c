#include "worker/algorithms/sac/update_pool.h"

#include <algorithm>
#include <map>

#include "core/base/status_macros.h"

namespace eligo::sac {

template <typename Real>
std::shared_ptr<UpdatePool<Real>> UpdatePool<Real>::Of(std::shared_ptr<const JobSetup> setup,
                                                       size_t size) {
  static constinit absl::Mutex mutex(absl::kConstInit);
  static auto& pools = *new std::map<const JobSetup*, std::weak_ptr<UpdatePool>>;
  const absl::MutexLock lock(mutex);
  std::weak_ptr<UpdatePool>& known = pools[setup.get()];
  std::shared_ptr<UpdatePool> pool = known.lock();
  if (pool == nullptr)
    known = pool = std::shared_ptr<UpdatePool>(new UpdatePool(std::move(setup), size));
  std::erase_if(pools, [](const auto& other) { return other.second.expired(); });
  return pool;
}

template <typename Real>
absl::Status UpdatePool<Real>::Lend(absl::FunctionRef<absl::Status(Update<Real>&)> work) {
  std::unique_ptr<Update<Real>> update = Take();
  if (update == nullptr) {
    update = std::make_unique<Update<Real>>(*setup_, size_);
    ELIGO_RETURN_IF_ERROR(update->Open());
  }
  ELIGO_RETURN_IF_ERROR(work(*update));
  const absl::MutexLock lock(mutex_);
  idle_.push_back({std::this_thread::get_id(), std::move(update)});
  return absl::OkStatus();
}

template <typename Real>
std::unique_ptr<Update<Real>> UpdatePool<Real>::Take() {
  const absl::MutexLock lock(mutex_);
  if (idle_.empty()) return nullptr;
  auto chosen = std::ranges::find(idle_, std::this_thread::get_id(), &Idle::last_user);
  if (chosen == idle_.end()) chosen = idle_.begin();
  std::unique_ptr<Update<Real>> update = std::move(chosen->update);
  idle_.erase(chosen);
  return update;
}

template class UpdatePool<float>;
template class UpdatePool<double>;

}  // namespace eligo::sac
