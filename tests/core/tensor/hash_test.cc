#include "core/tensor/hash.h"

#include "core/base/sha256.h"
#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

TEST(HashTensors, CoversTheBytesInNameOrder) {
  EXPECT_EQ(Sha256().Add("a").Add("bc").Finish(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  const TensorList sorted = ListOf<float>({Bias(), Weight()}, {3, 1, 2});
  EXPECT_EQ(HashTensors(ListOf<float>({Weight(), Bias()}, {1, 2, 3})),
            Sha256().Add(sorted.buffer().bytes()).Finish());
}

}  // namespace
}  // namespace eligo
