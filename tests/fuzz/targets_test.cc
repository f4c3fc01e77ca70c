// Keeps the fuzz targets working between runs of the fuzzer.
#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include <random>

namespace eligo::fuzz {
namespace {

TEST(FuzzTargets, AcceptTheirSeedsAndRefuseSomeDamagedOnes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const Target& target : Targets()) {
    int refused = 0;
    for (const std::string& seed : target.seeds()) {
      EXPECT_TRUE(target.read(seed)) << target.name << ": " << seed;
      for (int trial = 0; trial < 200; ++trial) {
        std::string damaged = seed;
        damaged[random() % seed.size()] = static_cast<char>(random());
        if (trial % 4 == 0) damaged.resize(random() % seed.size());
        refused += target.read(damaged) ? 0 : 1;
      }
    }
    EXPECT_GT(refused, 20) << target.name;
  }
}

}  // namespace
}  // namespace eligo::fuzz
