// The optimisers against LibTorch's.
#include "core/tensor/optimizer.h"

#include <torch/optim/adam.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/core/job/jobs.h"
#include "tests/core/lists.h"

namespace eligo {
namespace {

namespace optim = torch::optim;

std::vector<TensorInfo> Tensors() {
  return {{.name = "critic", .shape = {3}, .critic_only = true},
          {.name = "actor", .shape = {7, 5}},
          {.name = "bias", .shape = {7}},
          {.name = "idle", .shape = {18}}};
}

template <typename Real>
at::Tensor ToTorch(const TensorList& list, int entry) {
  return at::tensor(at::ArrayRef(list.Values<Real>(entry).data(), list.Values<Real>(entry).size()));
}

std::unique_ptr<optim::Optimizer> TorchOptimizer(const v1::OptimizerSpec& spec,
                                                 const std::vector<at::Tensor>& tensor) {
  switch (spec.kind()) {
    case v1::OPTIMIZER_KIND_SGD:
      return std::make_unique<optim::SGD>(tensor, optim::SGDOptions(0));
    case v1::OPTIMIZER_KIND_RMSPROP:
      return std::make_unique<optim::RMSprop>(
          tensor, optim::RMSpropOptions().alpha(spec.alpha()).eps(spec.epsilon()));
    default:
      return std::make_unique<optim::Adam>(
          tensor, optim::AdamOptions().betas({spec.beta1(), spec.beta2()}).eps(spec.epsilon()));
  }
}

// The rates and the scale change with every step, and "idle" has a gradient in one step of three.
template <typename Real>
void ExpectTorchSteps(const v1::OptimizerSpec& spec, double tolerance) {
  RandomStream random = TestStream(1);
  TensorList parameters = NormalList<Real>(Tensors(), random);
  OptimizerState state = OptimizerState::Initial(spec.kind(), parameters.manifest());
  std::vector<at::Tensor> theirs;
  std::vector<std::unique_ptr<optim::Optimizer>> optimizers;
  for (int entry = 0; entry < std::ssize(Tensors()); ++entry) {
    theirs.push_back(ToTorch<Real>(parameters, entry).requires_grad_());
    optimizers.push_back(TorchOptimizer(spec, {theirs.back()}));
  }
  for (int step = 0; step < 40; ++step) {
    std::vector<TensorInfo> tensors = Tensors();
    tensors.back().unset = step % 3 != 1;
    const TensorList gradient = NormalList<Real>(tensors, random);
    const StepSize size{random.Uniform(0.01, 2), random.Uniform(0, 0.1), random.Uniform(0, 0.3)};
    ASSERT_OK(Ascend(spec, gradient, size, state, parameters));

    for (int entry = 0; entry < std::ssize(tensors); ++entry) {
      theirs[entry].mutable_grad() = tensors[entry].unset
                                         ? at::Tensor()
                                         : ToTorch<Real>(gradient, entry) * -size.gradient_scale;
      optimizers[entry]->param_groups()[0].options().set_lr(
          tensors[entry].critic_only ? size.critic_learning_rate : size.learning_rate);
      optimizers[entry]->step();
      const at::Tensor error = (ToTorch<Real>(parameters, entry) - theirs[entry]).abs().max();
      ASSERT_LT(error.item<double>(), tolerance) << tensors[entry].name << " in step " << step;
    }
  }
}

TEST(Optimizer, TakesTheStepsOfLibTorch) {
  for (const std::string settings :
       {"kind: sgd", "kind: rmsprop", "kind: rmsprop, alpha: 0.5, epsilon: 0.1", "kind: adam",
        "beta1: 0.3, beta2: 0.7, epsilon: 0.1", "beta1: 0, beta2: 0"}) {
    SCOPED_TRACE(settings);
    const v1::OptimizerSpec spec = JobWith("optimizer: {" + settings + "}").optimizer();
    ExpectTorchSteps<double>(spec, 1e-13);
    ExpectTorchSteps<float>(spec, 1e-5);
  }
}

TEST(Optimizer, RefusesAGradientOfOtherTensorsAndChangesNothing) {
  const v1::OptimizerSpec spec = JobWith("").optimizer();
  TensorList parameters = ListOf<float>({{"a", {1}}, {"b", {1}}}, {1, 2});
  OptimizerState state = OptimizerState::Initial(
      spec.kind(), ListOf<float>({{"a", {1}}, {"b", {1}, /*unset=*/true}}, {0}).manifest());
  const auto ascend = [&](const TensorList& gradient) {
    return Ascend(spec, gradient, {.learning_rate = 1}, state, parameters);
  };
  EXPECT_THAT(ascend(ListOf<float>({{"a", {1}}, {"c", {1}}}, {1, 1})), FailsWith(R"("c" [1])"));
  EXPECT_THAT(ascend(ListOf<float>({{"a", {1}}, {"b", {1}}}, {1, 1})),
              FailsWith(R"("b" has a gradient, but is not learned)"));
  EXPECT_THAT(ValuesOf<float>(parameters), testing::ElementsAre(1, 2));
  EXPECT_THAT(state.steps, testing::ElementsAre(0, 0));
}

}  // namespace
}  // namespace eligo
