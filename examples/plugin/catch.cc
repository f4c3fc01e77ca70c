// Catch, as a plugin: a ball falls down a grid, and a paddle on the bottom row must be under it.
#include <eligo/plugin.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string_view>

namespace {

constexpr int kRows = 10;
constexpr int32_t kMoves = 3;  // Left, stay and right.

class Catch {
 public:
  explicit Catch(int columns) : columns_(columns) {}

  void Describe(EligoTask& task) const {
    task.observation_shape = shape_;
    task.observation_rank = 2;
    task.choice_sizes = &kMoves;
    task.choice_count = 1;
    task.masked = 1;
  }

  // All of the state comes from the seed, so an episode can be replayed after a crash.
  void Reset(uint64_t seed, EligoFrame& out) {
    std::mt19937_64 random(seed);
    ball_row_ = 0;
    ball_column_ = static_cast<int>(random() % columns_);
    paddle_ = columns_ / 2;
    Show(out);
  }

  void Step(int move, EligoFrame& out) {
    paddle_ += move - 1;
    if (++ball_row_ == kRows - 1) {
      out.terminated = 1;
      out.reward = paddle_ == ball_column_ ? 1 : -1;
    }
    Show(out);
  }

 private:
  void Show(EligoFrame& out) const {
    std::fill_n(out.observation, kRows * columns_, 0.0F);
    out.observation[ball_row_ * columns_ + ball_column_] = 1;
    out.observation[(kRows - 1) * columns_ + paddle_] = 1;
    out.mask[0] = paddle_ > 0;
    out.mask[2] = paddle_ < columns_ - 1;
  }

  const int columns_;
  const int64_t shape_[2] = {kRows, columns_};
  int ball_row_ = 0;
  int ball_column_ = 0;
  int paddle_ = 0;
};

EligoError Create(const EligoOption* options, size_t count, void** env, EligoTask* task) {
  int64_t columns = 5;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(options[i].name) != "columns") return "the only option is columns";
    columns = options[i].integer;
    if (options[i].kind != ELIGO_INTEGER || columns < 1 || columns > 19) {
      return "columns must be a whole number from 1 to 19";
    }
  }
  auto* game = new Catch(static_cast<int>(columns));
  game->Describe(*task);
  *env = game;
  return nullptr;
}

void Destroy(void* env) { delete static_cast<Catch*>(env); }

EligoError Reset(void* env, uint64_t seed, EligoFrame* out) {
  static_cast<Catch*>(env)->Reset(seed, *out);
  return nullptr;
}

EligoError Step(void* env, const EligoAction* action, EligoFrame* out) {
  static_cast<Catch*>(env)->Step(action->choices[0], *out);
  return nullptr;
}

}  // namespace

const EligoPlugin* eligo_plugin() {
  static constexpr EligoPlugin kPlugin = {ELIGO_PLUGIN_VERSION, Create, Destroy, Reset, Step};
  return &kPlugin;
}
