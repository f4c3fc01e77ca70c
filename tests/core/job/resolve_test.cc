// Specs as they come off the wire, and the way back to YAML.
#include "core/job/resolve.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "core/base/random.h"
#include "core/job/metrics.h"
#include "core/job/schema.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/unknown_field_set.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using schema::Field;
using schema::Message;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

v1::JobSpec Smallest() {
  v1::JobSpec spec;
  spec.mutable_env()->set_builtin("CartPole-v1");
  spec.mutable_stop()->set_steps(1000);
  return spec;
}

// With maps in the order of their keys.
std::string Dump(const google::protobuf::Message& spec) {
  std::string text;
  EXPECT_TRUE(google::protobuf::TextFormat::PrintToString(spec, &text));
  return text;
}

TEST(ResolveJob, GivesWhatTheJobFileGives) {
  EXPECT_EQ(Dump(ResolveJob(Smallest()).value()), Dump(JobWith("")));
}

TEST(ResolveJob, NamesTheJobAfterItsEnvironment) {
  for (const auto& [id, name] :
       std::vector<std::pair<std::string, std::string>>{{"MountainCar-v0", "mountaincar"},
                                                        {"ale_py:ALE/Pong-v5", "pong"},
                                                        {"my-very-own", "my-very-own"},
                                                        {"odd/", "job"},
                                                        {std::string(200, 'x'), "job"}}) {
    v1::JobSpec spec = Smallest();
    spec.mutable_env()->set_builtin(id);
    EXPECT_EQ(ResolveJob(spec).value().name(), name);
  }
}

TEST(ResolveJob, RefusesNumbersThatAreNotFinite) {
  for (const double value : {std::nan(""), kInfinity, -kInfinity}) {
    v1::JobSpec spec = Smallest();
    spec.mutable_stop()->set_mean_return(value);
    EXPECT_THAT(ResolveJob(spec), FailsWith("stop.mean_return must be finite"));
    spec = Smallest();
    spec.mutable_optimizer()->mutable_critic_learning_rate()->set_start(value);
    EXPECT_EQ(FaultyField(ResolveJob(spec).status()), "optimizer.critic_learning_rate.start");
  }
}

TEST(ResolveJob, HoldsABoundExactlyBeyondADoublesDigits) {
  v1::JobSpec spec = Smallest();
  spec.mutable_stop()->set_steps(1'000'000'000'000'000'001);
  EXPECT_THAT(ResolveJob(spec), FailsWith("to 1000000000000000000, not 1000000000000000001"));
}

TEST(ResolveJob, RefusesAnUnknownEnumNumber) {
  v1::JobSpec spec = Smallest();
  spec.mutable_optimizer()->set_kind(static_cast<v1::OptimizerKind>(99));
  EXPECT_THAT(ResolveJob(spec),
              FailsWith("optimizer.kind must be one of adam, sgd, rmsprop, not the number 99"));
}

TEST(ResolveJob, RefusesAnUnknownField) {
  v1::JobSpec spec = Smallest();
  spec.mutable_stop()->mutable_unknown_fields()->AddVarint(77, 1);
  EXPECT_THAT(ResolveJob(spec), FailsWith("stop has a field numbered 77"));
  spec = Smallest();
  (*spec.mutable_env()->mutable_options())["a"].mutable_unknown_fields()->AddVarint(78, 1);
  EXPECT_THAT(ResolveJob(spec), FailsWith("env.options has a field numbered 78"));
}

TEST(ResolveJob, RefusesTextThatIsNotUtf8) {
  v1::JobSpec spec = Smallest();
  spec.set_name("caf\xE9");
  EXPECT_THAT(ResolveJob(spec), FailsWith(R"(name must be valid UTF-8, not "caf\xe9")"));
}

TEST(ResolveJob, RefusesASpecOverOneMebibyteInEitherForm) {
  v1::JobSpec spec = Smallest();
  v1::Value& option = (*spec.mutable_env()->mutable_options())["a"];
  option.set_text(std::string(kMaxJobBytes, 'x'));
  EXPECT_THAT(ResolveJob(spec), FailsWith("the job is over the limit of 1 MiB"));
  option.set_text(std::string(kMaxJobBytes / 2, '"'));
  EXPECT_THAT(ResolveJob(spec), FailsWith("1 MiB when written out"));
}

TEST(ResolveJob, AcceptsOnlyNestingThatComesBackFromTheWireAndFromYaml) {
  v1::JobSpec spec = Smallest();
  v1::Value* innermost = &(*spec.mutable_env()->mutable_options())["a"];
  for (int depth = 0; depth <= 20; ++depth) {
    ASSERT_OK_AND_ASSIGN(const v1::JobSpec resolved, ResolveJob(spec));
    ASSERT_TRUE(v1::JobSpec().ParseFromString(resolved.SerializeAsString()));
    ASSERT_OK(ParseJob(FormatJob(resolved), ""));
    innermost = &(*innermost->mutable_map()->mutable_entries())["a"];
  }
  EXPECT_THAT(ResolveJob(spec), FailsWith("env.options is nested deeper than the limit of 64"));
}

// Fills a message by reflection, so that fields added later are covered too.
class RandomFiller {
 public:
  explicit RandomFiller(int seed) : random_(seed, Purpose::kDynamics, 0, 0) {}

  void Fill(Message& message, int depth = 0) {
    const schema::Descriptor& type = *message.GetDescriptor();
    const bool is_entry = type.options().map_entry();
    const int member =
        Below(type.real_oneof_decl_count() ? type.real_oneof_decl(0)->field_count() : 1);
    for (int i = 0; i < type.field_count(); ++i) {
      const Field& field = *type.field(i);
      if (field.real_containing_oneof() != nullptr) {
        if (field.index_in_oneof() == member) Set(message, field, depth);
      } else if (field.is_repeated()) {
        for (int count = depth < 7 ? Below(4) : 0; count > 0; --count) Set(message, field, depth);
      } else if (is_entry || schema::RuleOf(field).required() || field.name() == "end" ||
                 Below(3) > 0) {
        Set(message, field, depth);
      }
    }
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_.Bits32() % count); }

  std::string Text() {
    static const std::vector<std::string> kPieces = {
        "a",  "No", "null", "~",  "8",    "1e3", ".inf", "0x1", " ",  ": ",     " #",     "<<",
        "- ", "\"", "'",    "\\", "[",    "}",   ",",    "*",   "&",  "é",      "🙂",     "!",
        "|",  "%",  "---",  "?",  "true", "\n",  "\t",   "\4",  "\r", "\uFEFF", "\u2028", {'\0'}};
    std::string text;
    for (int count = 1 + Below(3); count > 0; --count) text += kPieces[Below(kPieces.size())];
    return text;
  }

  double Real(const v1::Rule& rule) {
    if (rule.has_max() || rule.has_below()) return random_.Uniform();
    if (Below(3) == 0) return std::pow(10.0, Below(40) - 20);
    return std::bit_cast<double>(random_.Bits64() % std::bit_cast<uint64_t>(kInfinity));
  }

  void Set(Message& message, const Field& field, int depth) {
    using Fields = google::protobuf::Reflection;
    const Fields& fields = *message.GetReflection();
    const v1::Rule& rule = schema::RuleOf(field);
    const auto store = [&](auto set, auto add, auto value) {
      (fields.*(field.is_repeated() ? add : set))(&message, &field, value);
    };
    const int integer = static_cast<int>(rule.has_min() ? rule.min() : -2) + Below(2) * Below(2000);
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return store(&Fields::SetInt32, &Fields::AddInt32, integer);
      case Field::CPPTYPE_INT64:
        return store(&Fields::SetInt64, &Fields::AddInt64, integer);
      case Field::CPPTYPE_UINT64:
        return store(&Fields::SetUInt64, &Fields::AddUInt64, random_.Bits64());
      case Field::CPPTYPE_DOUBLE:
        return store(&Fields::SetDouble, &Fields::AddDouble, Real(rule));
      case Field::CPPTYPE_BOOL:
        return store(&Fields::SetBool, &Fields::AddBool, Below(2) == 0);
      case Field::CPPTYPE_ENUM:
        return store(&Fields::SetEnumValue, &Fields::AddEnumValue,
                     1 + Below(field.enum_type()->value_count() - 1));
      case Field::CPPTYPE_STRING:
        return field.is_repeated() ? fields.AddString(&message, &field, Text())
                                   : fields.SetString(&message, &field, Text());
      case Field::CPPTYPE_MESSAGE:
        return Fill(field.is_repeated() ? *fields.AddMessage(&message, &field)
                                        : *fields.MutableMessage(&message, &field),
                    depth + 1);
      default:
        FAIL() << "no random values for " << field.full_name();
    }
  }

  RandomStream random_;
};

// Those that few random jobs would be without.
void DropConflicts(v1::JobSpec& spec) {
  if (spec.normalize().version() > 2) spec.mutable_normalize()->set_version(2);
  if (!spec.env().has_vector()) spec.mutable_env()->clear_final_observation();
  v1::EnvSpec& env = *spec.mutable_env();
  const auto metrics = env.metrics();
  for (const auto& [key, unused] : metrics) {
    if (env.has_builtin() || env.has_plugin() || !IsMetricKey(key)) {
      env.mutable_metrics()->erase(key);
    }
  }
  if (env.has_builtin() || env.has_plugin()) {
    env.clear_action_mask();
    env.clear_seed_once();
    env.clear_code();
  }
  if (env.has_vector() || env.has_envpool()) spec.mutable_execution()->set_reproducible(false);
  if (spec.execution().reproducible()) env.clear_seed_once();
  if (spec.has_sac()) {
    spec.mutable_sac()->clear_batch_size();
    spec.mutable_model()->clear_log_std();
    spec.mutable_normalize()->clear_actions();
    spec.mutable_execution()->clear_max_staleness();
  }
  if (!spec.model().has_init_from() || env.has_pettingzoo())
    spec.mutable_model()->clear_init_tensors();
  if (spec.model().has_graph()) spec.mutable_model()->clear_convolve_images();
  if (!spec.normalize().masks().empty()) spec.mutable_normalize()->clear_by_use();
  for (v1::Stage& stage : *spec.mutable_curriculum()) stage.mutable_until()->set_steps(7);
  if (!spec.curriculum().empty()) spec.mutable_curriculum()->rbegin()->clear_until();
  if (!spec.curriculum().empty() || spec.has_imitation())
    spec.mutable_execution()->clear_max_staleness();
  if (spec.imitation().source_case() == v1::ImitationSpec::SOURCE_NOT_SET) spec.clear_imitation();
  if (env.has_pettingzoo()) {
    if (!spec.has_ppo()) spec.mutable_ppo();
    spec.clear_imitation();
    env.clear_history();
    spec.mutable_model()->clear_weights();
    spec.mutable_execution()->clear_max_staleness();
    spec.mutable_agents()->clear_pool_share();
    spec.mutable_agents()->clear_random_share();
    spec.mutable_agents()->clear_policies();
    (*spec.mutable_agents()->mutable_policies())["team"].add_values("*: no");
  } else {
    spec.clear_agents();
  }
  if (!spec.has_evaluation()) {
    spec.mutable_stop()->clear_evaluation_return();
    spec.mutable_stop()->clear_patience();
  }
}

TEST(FormatJob, WritesAnyJobSoThatItParsesBackTheSame) {
  int valid = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    v1::JobSpec spec;
    RandomFiller(seed).Fill(spec);
    ASSERT_TRUE(spec.ParseFromString(spec.SerializeAsString()));  // A map's keys may have repeated.
    DropConflicts(spec);
    const absl::StatusOr<v1::JobSpec> resolved = ResolveJob(spec);
    if (!resolved.ok()) continue;
    ++valid;
    const std::string expected = Dump(*resolved);
    ASSERT_EQ(Dump(ResolveJob(*resolved).value()), expected);
    for (const std::string& text : {FormatJob(spec), FormatJob(*resolved)}) {
      const absl::StatusOr<v1::JobSpec> parsed = ParseJob(text, "job.yaml");
      ASSERT_OK(parsed) << text;
      ASSERT_EQ(Dump(*parsed), expected) << text;
    }
  }
  EXPECT_GT(valid, 500);
}

TEST(Resolve, GivesPpoItsOwnDefaultsWhereTheJobIsSilent) {
  const v1::JobSpec plain = JobWith("ppo: {}");
  EXPECT_EQ(FormatJob(ResolveJob(Smallest()).value()), FormatJob(plain));
  EXPECT_TRUE(plain.normalize().actions());
  EXPECT_EQ(FormatJob(JobWith("", {"ppo={}"})), FormatJob(plain));

  const v1::JobSpec own = JobWith(
      "ppo: {}\nrollout: {shards: 1}\noptimizer: {learning_rate: 0.1}\nnormalize: {actions: "
      "false}\nmodel: {log_std: -1}");
  EXPECT_EQ(own.rollout().shards(), 1);
  EXPECT_TRUE(own.rollout().has_steps());
  EXPECT_FALSE(own.optimizer().learning_rate().has_end());
  EXPECT_EQ(own.optimizer().max_gradient_norm(), 0.5);
  EXPECT_FALSE(own.normalize().actions());
  EXPECT_EQ(own.model().log_std(), -1);
  EXPECT_EQ(Dump(own.model().layers()), Dump(plain.model().layers()));
  EXPECT_EQ(own.model().input_variance(), plain.model().input_variance());
}

TEST(Resolve, GivesAJobsOwnModelTheSameWeightsUnderEveryAlgorithm) {
  for (const std::string model : {"model: {mlp: {}}", "model: {layers: {shared: [flatten]}}"}) {
    EXPECT_EQ(Dump(JobWith(model, {"model.log_std=0", "ppo={}"}).model()),
              Dump(JobWith(model, {"model.log_std=0", "actor_critic={}"}).model()));
  }
}

TEST(Resolve, NamesASettingThatPpoCannotFollow) {
  EXPECT_THAT(ParseWith("ppo: {minibatches: 9}\nrollout: {envs_per_shard: 2, steps: 4}"),
              FailsWith("ppo.minibatches is 9, which is more than a shard's 8 samples"));
  EXPECT_THAT(ParseWith("ppo: {}\nexecution: {max_staleness: 1}"),
              FailsWith("execution.max_staleness must be 0 under ppo"));
  EXPECT_THAT(ParseWith("ppo: {minibatches: 1, normalize_advantages: true}\nrollout: "
                        "{envs_per_shard: 1, steps: 1}"),
              FailsWith("ppo.normalize_advantages"));
}

}  // namespace
}  // namespace eligo
