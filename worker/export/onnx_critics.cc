#include "worker/export/onnx_critics.h"

#include <vector>

#include "worker/export/onnx_actor.h"

namespace eligo::onnx {
namespace {

// Each is [batch, options].
struct OneHots {
  Value first;   // Of the first choice.
  Value others;  // Of the rest.
};

OneHots EncodeChoices(const v1::Task& task, const Value& choices, Type real, Graph& out) {
  Shape owners;
  Shape places;
  std::vector<double> of_first;
  for (int64_t choice = 0; const int size : task.discrete().sizes()) {
    for (int option = 0; option < size; ++option) {
      owners.push_back(choice);
      places.push_back(option);
      of_first.push_back(choice == 0 ? 1 : 0);
    }
    ++choice;
  }
  const Value chosen = out.Apply("Gather", {choices, out.Integers(owners)}, {{"axis", 1}});
  const Value all = out.Cast(out.Apply("Equal", {chosen, out.Integers(places)}), real);
  const Value first = out.Apply("Mul", {all, out.Reals(real, of_first, {1, std::ssize(of_first)})});
  return {first, out.Apply("Sub", {all, first})};
}

// From one twin's output to [batch, options].
Value MeanReturns(const TwinShape& shape, const Value& output, Type real, Graph& out) {
  if (shape.atoms == 1) return output;
  std::vector<double> atoms(shape.atoms);
  for (int64_t i = 0; i < shape.atoms; ++i) atoms[i] = AtomValue(i, shape.atoms);
  const Value shares = out.Apply("Softmax", {out.Reshape(output, {shape.options, shape.atoms})});
  const Value terms = out.Apply("Mul", {shares, out.Reals(real, atoms, {1, 1, shape.atoms})});
  return out.Apply("ReduceSum", {terms, out.Integers({2})}, {{"keepdims", 0}});
}

}  // namespace

Value AddActionValue(const SoftModel& model, const v1::Task& task, const Value& observation,
                     const SoftAction& action, const std::function<Value(int entry)>& tensor,
                     Graph& out) {
  const Type real = RealType(model.judge);
  const OneHots hot =
      task.has_discrete() ? EncodeChoices(task, action.choices, real, out) : OneHots();
  std::vector<Value> inputs =
      AddHeads(model.features, model.features.policy, observation, "", tensor, out);
  if (model.shape.amounts > 0) inputs.push_back(action.amounts);
  if (model.shape.one_hots > 0) inputs.push_back(hot.others);
  std::vector<Value> twins = AddHeads(model.judge, model.judge.policy,
                                      out.Apply("Concat", inputs, {{"axis", 1}}), "", tensor, out);
  for (Value& twin : twins) twin = MeanReturns(model.shape, twin, real, out);
  Value lower = out.Apply("Min", twins);
  if (!task.has_discrete()) return lower;
  return out.Apply("ReduceSum", {out.Apply("Mul", {lower, hot.first}), out.Integers({1})});
}

}  // namespace eligo::onnx
