#include "core/tensor/hash.h"

#include <map>

#include "core/base/sha256.h"

namespace eligo {

std::string HashTensors(const TensorList& tensors) {
  std::map<std::string_view, int> by_name;
  for (int entry = 0; entry < tensors.manifest().entries(); ++entry) {
    by_name[tensors.manifest()[entry].name] = entry;
  }
  Sha256 hash;
  for (const auto& [name, entry] : by_name) hash.Add(tensors.Bytes(entry));
  return hash.Finish();
}

}  // namespace eligo
