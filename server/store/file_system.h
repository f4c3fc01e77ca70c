#pragma once

#include <cstdint>
#include <string_view>

namespace eligo {

// The name of the network file system that statfs(2) gives this type, or else nothing.
constexpr std::string_view NetworkFileSystem(uint32_t type) {
  switch (type) {
    case 0x6969:
      return "NFS";
    case 0x517b:
    case 0xfe534d42:
    case 0xff534d42:
      return "SMB";
    case 0x00c36400:
      return "CephFS";
    case 0x0bd00bd0:
      return "Lustre";
    case 0x47504653:
      return "GPFS";
    case 0x19830326:
      return "BeeGFS";
    case 0x5346414f:
    case 0x6b414653:
      return "AFS";
    default:
      return {};
  }
}

}  // namespace eligo
