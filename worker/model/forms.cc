#include "worker/model/forms.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/job/model.h"
#include "worker/model/chain.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

// Of the layer in which the critic's own parts meet its features.
constexpr int kJoinedSize = 64;

class Expander {
 public:
  Expander(const v1::ModelSpec& model, int32_t actor_size, const ModelInputs& inputs,
           bool deep_critic)
      : model_(model),
        actor_size_(actor_size),
        inputs_(inputs),
        deep_critic_(deep_critic),
        unseen_(inputs.critic_only) {
    std::erase_if(unseen_, [&](const ObservationPart& array) { return IsNamed(array); });
  }

  v1::GraphSpec Expand(const v1::MlpSpec& mlp) && {
    Chain trunk = Trunk();
    trunk.Add("flatten").mutable_flatten();
    const auto stack = [&](Chain chain, std::string_view head, int32_t size) {
      int index = 0;
      for (const int32_t width : mlp.hidden().values()) {
        const std::string name = absl::StrCat(head, ".", index++);
        chain.AddLinear(name, width);
        chain.AddActivation(name, mlp.activation());
      }
      chain.AddLinear(absl::StrCat(head, ".", index), size);
      return chain.last();
    };
    graph_.set_actor(stack(trunk, "actor", actor_size_));
    graph_.set_critic(stack(WithUnseen(trunk), "critic", 1));
    return std::move(graph_);
  }

  v1::GraphSpec Expand(const v1::LayersSpec& layers) && {
    Chain trunk = Trunk();
    trunk.AddLayers("shared", layers.shared());
    Chain actor = trunk;
    actor.AddLayers("actor", layers.actor());
    graph_.set_actor(actor.AddOutput(absl::StrCat("actor.", layers.actor_size()), actor_size_));
    const bool begins_dense = !layers.critic().empty() && layers.critic(0).has_linear() &&
                              layers.critic(0).inputs().empty();
    Chain critic = begins_dense ? WithUnseen(trunk) : trunk;
    critic.AddLayers("critic", layers.critic());
    graph_.set_critic(AddValue(critic, absl::StrCat("critic.", layers.critic_size())));
    return std::move(graph_);
  }

  v1::GraphSpec Expand(const v1::GraphSpec& graph) && {
    graph_ = graph;
    if (graph.output_layers()) {
      graph_.set_actor(Chain(graph_, graph.actor()).AddOutput("actor.output", actor_size_));
      graph_.set_critic(AddValue(Chain(graph_, graph.critic()), "critic.output"));
    }
    return std::move(graph_);
  }

 private:
  // Whether the model takes it, or something that holds it, by name.
  bool IsNamed(const ObservationPart& array) const {
    const auto holds = [name = array.name()](const std::string& input) {
      return input == name || input == kObservationName || name.starts_with(input + ".");
    };
    return holds(model_.graph().critic()) || AnyNode(model_, [&](const v1::Node& node) {
             return std::ranges::any_of(node.inputs(), holds);
           });
  }

  Chain Trunk() {
    return {graph_, inputs_.Gather(inputs_.shared, model_.convolve_images(), "", graph_)};
  }

  // Joins the parts that are for the critic alone, and that it has not been given yet.
  Chain WithUnseen(Chain features) {
    if (unseen_.empty()) return features;
    Chain parts(graph_, inputs_.Gather(std::exchange(unseen_, {}), model_.convolve_images(),
                                       "critic_only.", graph_));
    parts.Add("critic_only.flatten").mutable_flatten();
    features.Add("critic_only.features").mutable_flatten();
    return Chain::Joining(graph_, {{features.last(), parts.last()}}, "critic_only.joined");
  }

  std::string AddValue(Chain features, const std::string& name) {
    const bool needs_layer = !unseen_.empty() && !deep_critic_;
    features = WithUnseen(features);
    if (needs_layer) features.AddHidden("critic_only.hidden", kJoinedSize);
    return features.AddOutput(name, 1);
  }

  const v1::ModelSpec& model_;
  const int32_t actor_size_;
  const ModelInputs& inputs_;
  const bool deep_critic_;
  std::vector<ObservationPart> unseen_;
  v1::GraphSpec graph_;
};

int64_t CountNodes(const v1::ModelSpec& model) {
  const v1::LayersSpec& layers = model.layers();
  // Each width is a layer and an activation, in each of two stacks.
  return int64_t{4} * model.mlp().hidden().values_size() + layers.shared_size() +
         layers.actor_size() + layers.critic_size() + model.graph().nodes_size();
}

}  // namespace

absl::StatusOr<v1::GraphSpec> ExpandModel(const v1::ModelSpec& model, int32_t actor_size,
                                          const ModelInputs& inputs, bool deep_critic) {
  if (const int64_t count = CountNodes(model); count > kMaxNodes) {
    return ModelError("it has ", count, " nodes, past the limit of ", kMaxNodes);
  }
  Expander expander(model, actor_size, inputs, deep_critic);
  if (model.has_graph()) return std::move(expander).Expand(model.graph());
  if (model.has_layers()) return std::move(expander).Expand(model.layers());
  return std::move(expander).Expand(model.mlp());
}

}  // namespace eligo
