// Fields, short forms, errors and overrides.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <iterator>

#include "core/job/schema.h"
#include "core/job/wording.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Pairs of what is typed and a part of the error that it gets.
using Refusals = std::vector<std::pair<std::string, std::string>>;

TEST(JobFile, FillsInTheDefaultsAndWritesThemTidily) {
  EXPECT_EQ(FormatJob(JobWith("actor_critic: {}")), R"(name: cartpole
seed: 0
env: {builtin: CartPole-v1, timeout_seconds: 600}
model: {mlp: {hidden: [64, 64], activation: tanh}, input_variance: 2, log_std: 0}
actor_critic:
  gamma: 0.99
  lambda_actor: 0.9
  lambda_critic: 0.9
  entropy_weight: 0.01
  temperature: 1
  critic_weight: 1
  discount_actor: false
  traces: carried
optimizer:
  kind: adam
  learning_rate: {start: 0.002, end: 0}
  epsilon: 1.0e-05
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  max_gradient_norm: 1
  critic_first_steps: 0
rollout: {shards: 1, envs_per_shard: 16, steps: 8}
normalize: {observations: true, rewards: true, actions: true, version: 2}
stop: {steps: 1000}
execution:
  backend: auto
  device: any
  precision: float32
  max_staleness: 0
  aggregation: auto
  reproducible: false
checkpoint: {every_seconds: 10, keep: 3}
)");
}

TEST(JobFile, TakesZeroAndFalseAsValues) {
  const v1::JobSpec spec = JobWith(R"(
actor_critic: {gamma: 0, entropy_weight: 0}
optimizer: {max_gradient_norm: 0}
normalize: {rewards: false})");
  EXPECT_EQ(spec.actor_critic().gamma(), 0);
  EXPECT_EQ(spec.actor_critic().entropy_weight().start(), 0);
  EXPECT_EQ(spec.optimizer().max_gradient_norm(), 0);
  EXPECT_FALSE(spec.normalize().rewards());
  EXPECT_TRUE(spec.normalize().observations());
}

TEST(JobFile, ReadsEverySpellingOfANumber) {
  for (const std::string million : {"1e6", "1_000_000", "1.0e+6", "1E6", "\"1000000\"", "1000000.0",
                                    "+1000000", "10000000e-1", ".1e7", "0xF4240", "01000000"}) {
    EXPECT_EQ(JobWith("seed: " + million).seed(), 1000000) << million;
  }
  for (const std::string small : {"3e-4", "0.0003", ".0003", "'3e-4'", "3.0E-04", "0.000_3"}) {
    EXPECT_EQ(JobWith("optimizer: {epsilon: " + small + "}").optimizer().epsilon(), 3e-4) << small;
  }
  EXPECT_EQ(JobWith("actor_critic: {gamma: \"0.99\"}").actor_critic().gamma(), 0.99);
}

TEST(JobFile, KeepsEveryDigitOfALongInteger) {
  EXPECT_EQ(JobWith("seed: 18446744073709551615").seed(), UINT64_MAX);
  EXPECT_EQ(JobWith("seed: 9.007199254740993e15").seed(), 9007199254740993);
}

TEST(JobFile, NamesTheCommaInANumber) {
  for (const char* text : {"actor_critic:\n  gamma: 0,99", "actor_critic: {gamma: 0,99}",
                           "seed: 1,000,000", "checkpoint: {every_updates: 1,000,000, keep: 2}",
                           "optimizer: {learning_rate: 2,5e-3}", "model: {mlp: {hidden: [1,024]}}",
                           "model:\n  mlp:\n    hidden: 64,64", "seed: \"1,000\""}) {
    EXPECT_THAT(ParseWith(text), FailsWith("which has a comma")) << text;
  }
  EXPECT_THAT(JobWith("model: {mlp: {hidden: [1,240]}}").model().mlp().hidden().values(),
              ElementsAre(1, 240));
}

TEST(JobFile, ReadsWordsInAnyCase) {
  EXPECT_EQ(
      FormatJob(JobWith("optimizer: {kind: RMSProp}\nmodel: {mlp: {activation: RELU}}\n"
                        "actor_critic: {discount_actor: True}\nnormalize: {rewards: NO}")),
      FormatJob(JobWith("optimizer: {kind: rmsprop}\nmodel: {mlp: {activation: relu}}\n"
                        "actor_critic: {discount_actor: true}\nnormalize: {rewards: false}")));
}

TEST(JobFile, KeepsANameAsText) {
  for (const std::string name : {"../x", "=1+1", "<b>", "a\"b", "007", "1e3", "True", "Ünï 🙂"}) {
    const v1::JobSpec spec = JobWith("name: " + name);
    EXPECT_EQ(spec.name(), name);
    EXPECT_EQ(ParseJob(FormatJob(spec), "").value().name(), name);
    EXPECT_EQ(JobWith("", {"name=" + name}).name(), name);
  }
}

TEST(JobFile, HandsOptionsOnAsTyped) {
  const auto option = [](const std::string& text) {
    return ParseJob("stop: {steps: 1}\nenv:\n  builtin: x\n  options:\n    a: " + text, "")
        .value()
        .env()
        .options()
        .at("a");
  };
  EXPECT_EQ(option("8").integer(), 8);
  EXPECT_EQ(option("8.0").real(), 8);
  EXPECT_EQ(option("1e3").real(), 1000);
  EXPECT_EQ(option("\"8\"").text(), "8");
  EXPECT_EQ(option("!!str 8").text(), "8");
  EXPECT_TRUE(option("True").flag());
  EXPECT_TRUE(std::isinf(option("-.inf").real()));
  EXPECT_EQ(option("null").kind_case(), v1::Value::KIND_NOT_SET);
  for (const char* text : {"0,99", "none", "4x4", "1.2.3", "nan", "TANH"}) {
    EXPECT_EQ(option(text).text(), text);
  }
  EXPECT_EQ(option("[1, {b: [x]}]").list().items(1).map().entries().at("b").list().items(0).text(),
            "x");
}

TEST(JobFile, RefusesAnOptionThatOnlyLooksLikeAFlagANumberOrNull) {
  for (const auto& [word, meant] : Refusals{{"no", "false"},
                                            {"OFF", "false"},
                                            {"Yes", "true"},
                                            {"on", "true"},
                                            {"None", "null"},
                                            {"1_000", "1000"},
                                            {"0.000_1", "0.0001"}}) {
    const std::string error = absl::StrCat("write ", meant, ", or \"", word, "\" for the text");
    const std::string typed = "evaluation: {options: {a: [{b: " + word + "}]}}";
    EXPECT_THAT(ParseWith(typed), FailsWith(error));
    EXPECT_THAT(ParseWith("", {"env.options.a=" + word}), FailsWith(error));

    const v1::JobSpec quoted = JobWith("", {"env.options.a='" + word + "'"});
    EXPECT_EQ(quoted.env().options().at("a").text(), word);
    EXPECT_EQ(Read(FormatJob(quoted)), FormatJob(quoted));
    // A run that has it as text goes on from the file that it began with.
    const std::string file = absl::StrCat(kSmallestJob, typed);
    const v1::JobSpec stored = ParseStoredJob(file, "").value();
    EXPECT_EQ(FormatJob(ParseJob(file, "", {}, &stored).value()), FormatJob(stored));
  }
}

TEST(JobFile, ReadsTheShortFormsOfLayers) {
  const v1::LayersSpec layers = JobWith(R"(
model:
  layers:
    shared:
      - permute: {axes: [2, 0, 1]}
      - conv2d: {channels: 16, kernel: [3, 3], padding: 1}
      - conv2d: {channels: 16, kernel: 3, padding: [1, 2]}
      - conv2d: {channels: 16, kernel: 3, padding: Same}
      - ReLU
      - flatten:
    actor: [{linear: {size: 128}}, layer_norm, relu]
    critic: tanh)")
                                    .model()
                                    .layers();
  ASSERT_EQ(layers.shared_size(), 6);
  EXPECT_EQ(layers.shared(1).conv2d().padding().all(), 1);
  EXPECT_THAT(layers.shared(2).conv2d().kernel(), ElementsAre(3));
  EXPECT_THAT(layers.shared(2).conv2d().padding().each().values(), ElementsAre(1, 2));
  EXPECT_EQ(layers.shared(3).conv2d().padding().mode(), v1::PADDING_MODE_SAME);
  EXPECT_TRUE(layers.shared(4).has_relu());
  EXPECT_TRUE(layers.shared(5).has_flatten());
  EXPECT_EQ(layers.actor(1).layer_norm().epsilon(), 1e-5);
  EXPECT_TRUE(layers.critic(0).has_tanh());
}

TEST(JobFile, ReadsAGraph) {
  const v1::GraphSpec graph = JobWith(R"(
model:
  graph:
    nodes:
      - {name: halves, inputs: [observation], split: {axis: 1, count: 2}}
      - {name: left, inputs: ["halves:0"], conv1d: {channels: 8, kernel: 3, stride: 1}}
      - {name: right, inputs: ["halves:1"], conv1d: {channels: 8, kernel: 3}, parameters: left}
      - {name: both, inputs: [left, right], weighted_sum: {weights: [0.5, 0.5]}}
      - {name: flat, inputs: [both], flatten: {}}
      - {name: features, inputs: [flat], linear: {size: 32}, frozen: true}
    actor: features       # the output layers are added on these
    critic: flat)")
                                  .model()
                                  .graph();
  ASSERT_EQ(graph.nodes_size(), 6);
  EXPECT_THAT(graph.nodes(2).inputs(), ElementsAre("halves:1"));
  EXPECT_EQ(graph.nodes(2).conv1d().stride(), 1);
  EXPECT_THAT(graph.nodes(3).weighted_sum().weights(), ElementsAre(0.5, 0.5));
  EXPECT_TRUE(graph.nodes(5).frozen());
  EXPECT_EQ(graph.critic(), "flat");
}

TEST(JobFile, TakesNoHiddenLayersForALinearModel) {
  EXPECT_THAT(JobWith("model: {mlp: {hidden: []}}").model().mlp().hidden().values(), IsEmpty());
}

TEST(JobFile, TakesANumberForAConstantSchedule) {
  const v1::OptimizerSpec optimizer = JobWith("optimizer: {learning_rate: 1e-3}").optimizer();
  EXPECT_EQ(optimizer.learning_rate().start(), 1e-3);
  EXPECT_FALSE(optimizer.learning_rate().has_end());
  EXPECT_FALSE(optimizer.learning_rate().has_steps());
  EXPECT_FALSE(optimizer.has_critic_learning_rate());
}

TEST(JobFile, TakesAnEmptyValueForNoneWhereThatIsClear) {
  EXPECT_EQ(FormatJob(JobWith("optimizer:\nmodel: {init_from: null}\nname: ~")),
            Read(kSmallestJob));
}

TEST(JobFile, SaysWhatIsWrongAndWhere) {
  for (
      const auto& [text, error] : Refusals{
          {"actor_critic:\n  lamda_actor: 1",
           R"(job.yaml:4: unknown key "lamda_actor" in actor_critic; did you mean "lambda_actor"?)"},
          {"optimiser: {}", R"(job.yaml:3: unknown key "optimiser"; did you mean "optimizer"?)"},
          {"rollout: {workers: 2}", "choose from shards, envs_per_shard, steps"},
          {"gamma: 0.9", "there is actor_critic.gamma"},
          {"rollout: {steps:4}", "put a space after the colon"},
          {"seed: 1\nseed: 1", R"(job.yaml:4: repeated key "seed"; it is also on line 3)"},
          {"optimizer: {kind: adamw}", R"(optimizer.kind cannot be "adamw"; did you mean "adam"?)"},
          {"optimizer: {kind: unspecified}", "choose from adam, sgd, rmsprop"},
          {"rollout: {steps: 1.5}",
           R"(job.yaml:3: rollout.steps must be a whole number, not "1.5")"},
          {"seed: 1.00000000000000000001", "must be a whole number"},
          {"seed: 10k", R"(seed must be a whole number, not "10k")"},
          {"seed: -1", "seed must be from 0 to 18446744073709551615"},
          {"seed: 1e999999", "seed must be from 0 to"},
          {"rollout: {shards: 1e10}", "rollout.shards must be from 1 to 4096"},
          {"rollout:\n\n  shards: 0", "job.yaml:5: rollout.shards must be from 1 to 4096, not 0"},
          {"rollout: {envs_per_shard: 1048577}", "must be from 1 to 1048576, not 1048577"},
          {"rollout: {steps: 65537}", "must be from 1 to 65536, not 65537"},
          {"optimizer: {beta1: 1}", "optimizer.beta1 must be at least 0 and below 1, not 1"},
          {"actor_critic: {gamma: .nan}", "gamma must be finite and from 0 to 1, not .nan"},
          {"optimizer: {epsilon: 1e999}", "must be finite and above 0, not .inf"},
          {"actor_critic: {temperature: 0}", "3: actor_critic.temperature must be above 0, not 0"},
          {"optimizer:\n  learning_rate:\n    start: 1\n    end: -1",
           "job.yaml:6: optimizer.learning_rate.end must be at least 0, not -1"},
          {"optimizer: {learning_rate: {end: 0}}", "3: optimizer.learning_rate.start is required"},
          {"optimizer: {learning_rate: {start: 1, shape: cosine}}", "so it needs an end"},
          {"optimizer: {learning_rate: {start: 1, end: 0, shape: exponential}}",
           "is exponential, so its start and its end must be above 0"},
          {"optimizer: {learning_rate: [1, 0]}", "must be a number or {start, end}, not a list"},
          {"optimizer: {max_gradient_norm: null}", "optimizer.max_gradient_norm has no value"},
          {"optimizer: adam", R"(optimizer must be a mapping with keys from kind, )"},
          {"normalize: {rewards: 1}", R"(normalize.rewards must be true or false, not "1")"},
          {"seed: [1]", "seed must be a whole number, not a list"},
          {"model:\n  mlp:\n    hidden:\n    - 8\n    - 0",
           "job.yaml:7: model.mlp.hidden[1] must be at least 1, not 0"},
          {"model:\n  mlp: {}\n  layers: {}", "job.yaml:5: model has both mlp and layers"},
          {"model:\n  layers:\n    actor:\n    - relu\n    - linear",
           "job.yaml:7: model.layers.actor[1].linear.size is required"},
          {"model: {layers: {actor: [rellu]}}",
           R"(actor[0] cannot be "rellu"; did you mean "relu"?)"},
          {"model: {layers: {actor: [{name: a}]}}", "model.layers.actor[0] needs one of linear, "},
          {"model: {layers: {actor: {relu: {}}}}", "actor must be a list, not a mapping"},
          {"model: {layers: {actor: [{relu: 1}]}}", "actor[0].relu must be empty"},
          {"model: {layers: {actor: [{conv2d: {channels: 1, padding: full}}]}}",
           R"(padding must be a whole number, or a list, or same or valid, not "full")"},
          {"model: {layers: {actor: [{conv2d: {channels: 1, padding: [1, -1]}}]}}",
           "conv2d.padding[1] must be at least 0, not -1"},
          {"name: \"\"", "job.yaml:3: name must not be empty"},
          {R"(name: "a\e[2J")", "name must have no control characters"},
          {R"(name: "a\u009b")", "name must have no control characters"},
          {"name: " + std::string(129, 'x'), "name has 129 bytes, over the limit of 128"},
          {"execution: {backend: simd, precision: float64}", "3: execution.precision is float64"},
          {"execution: {backend: simd, device: cuda}", "3: execution.device is cuda"},
          {"execution: {aggregation: nccl, max_staleness: 1}", "max_staleness must be 0 when"},
          {"execution: {reproducible: true, max_staleness: 1}", "max_staleness must be 0 when"},
      }) {
    const absl::StatusOr<v1::JobSpec> spec = ParseWith(text);
    EXPECT_THAT(spec, FailsWith(error)) << text;
    EXPECT_TRUE(absl::IsInvalidArgument(spec.status())) << text;
  }
}

TEST(JobFile, NamesWhatIsRequired) {
  EXPECT_EQ(Read("env: {builtin: x}"), "job.yaml: stop.steps is required");
  EXPECT_EQ(Read("env: {builtin: x}\nstop: {seconds: 1}"), "job.yaml:2: stop.steps is required");
  EXPECT_THAT(Read("stop: {steps: 1}"), HasSubstr("builtin"));
  EXPECT_THAT(Read("env: CartPole-v1"), HasSubstr("such as {builtin: CartPole-v1}"));
}

TEST(JobFile, HasEveryFieldOfEverySectionInItsManual) {
  std::ifstream file("docs/job-file.md");
  const std::string manual(std::istreambuf_iterator<char>(file), {});
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i) {
    const schema::Field& section = *v1::JobSpec::descriptor()->field(i);
    if (section.message_type() == nullptr) continue;
    const size_t start = manual.find(absl::StrCat("### `", section.name(), "`"));
    ASSERT_NE(start, std::string::npos) << section.name();
    const std::string text = manual.substr(start, manual.find("\n#", start) - start);
    for (const std::string_view name : schema::FieldNames(*section.message_type())) {
      EXPECT_THAT(text, HasSubstr(absl::StrCat("`", name, "`")));
    }
  }
}

TEST(Override, ReplacesAValueAndTheLastOneWins) {
  const v1::JobSpec spec =
      JobWith("seed: 1\nrollout: {steps: 0, shards: 2}", {"seed=2", "rollout.steps=4", "seed=1e3"});
  EXPECT_EQ(spec.seed(), 1000);
  EXPECT_EQ(spec.rollout().steps(), 4);
  EXPECT_EQ(spec.rollout().shards(), 2);
}

TEST(Override, GivesTheJobThatTheFileWouldHave) {
  const struct {
    std::string file;
    std::string assignment;
    std::string expected;
  } cases[] = {
      {"", "optimizer.learning_rate.start=1e-3",
       "optimizer: {learning_rate: {start: 1e-3, end: 0}}"},
      {"", "optimizer.learning_rate=1e-3", "optimizer: {learning_rate: 1e-3}"},
      {"optimizer: {learning_rate: 1}", "optimizer.learning_rate.end=0.5",
       "optimizer: {learning_rate: {start: 1, end: 0.5}}"},
      {"", "model.mlp.hidden.1=8", "model: {mlp: {hidden: [64, 8]}}"},
      {"", "model.mlp.hidden[0]=8", "model: {mlp: {hidden: [8, 64]}}"},
      {"", "model.mlp.hidden=[]", "model: {mlp: {hidden: []}}"},
      {"rollout: {shards: 2}", "rollout={steps: 4}", "rollout: {steps: 4}"},
      {"rollout: {shards: 2}", "rollout.shards=null", ""},
      {"model: {init_from: a}", "model.init_from=null", ""},
      {"", "model.init_from=a: #b=c", "model: {init_from: 'a: #b=c'}"},
      {"", "actor_critic.gamma=0.5", "actor_critic: {gamma: 0.5}"},
      {"ppo: {epochs: 2}", "actor_critic={}", "actor_critic: {}"},
      {"actor_critic: {gamma: 0.5}", "actor_critic=null", "ppo: {}"},
      {"model: {layers: {actor: relu}}", "model.mlp={activation: relu}",
       "model: {mlp: {activation: relu}}"},
      {"model: {layers: {actor: [relu, gelu]}}", "model.layers.actor.0=tanh",
       "model: {layers: {actor: [tanh, gelu]}}"},
      {"model: {layers: {actor: [relu]}}", "model.layers.actor[0].linear={size: 3}",
       "model: {layers: {actor: [{linear: {size: 3}}]}}"},
      {"model: {layers: {actor: [{conv2d: {channels: 1, padding: [1, 1]}}]}}",
       "model.layers.actor.0.conv2d.padding.1=2",
       "model: {layers: {actor: [{conv2d: {channels: 1, padding: [1, 2]}}]}}"},
  };
  for (const auto& [file, assignment, expected] : cases) {
    EXPECT_EQ(FormatJob(JobWith(file, {assignment})), FormatJob(JobWith(expected))) << assignment;
  }
}

TEST(Override, ChangesOnePartOfTheAlgorithmsDefaultAndKeepsTheRest) {
  v1::JobSpec expected = JobWith("", {"stop.steps=1e7"});
  expected.mutable_model()->mutable_layers()->mutable_actor(2)->mutable_linear()->set_size(128);
  expected.mutable_optimizer()->mutable_learning_rate()->set_end(1e-5);
  EXPECT_EQ(FormatJob(JobWith("", {"model.layers.actor.2.linear.size=128",
                                   "optimizer.learning_rate.end=1e-5", "stop.steps=1e7"})),
            FormatJob(expected));
  EXPECT_EQ(
      FormatJob(JobWith("", {"optimizer.learning_rate.end=1e-5", "actor_critic={}"})),
      FormatJob(JobWith("actor_critic:\noptimizer: {learning_rate: {start: 2e-3, end: 1e-5}}")));
}

TEST(Override, DropsNoChoiceOfTheJobForAFieldOfAnother) {
  EXPECT_THAT(ParseWith("ppo: {epochs: 4}", {"actor_critic.gamma=0.9"}),
              FailsWith("the job has ppo, not actor_critic; to drop that and its settings, first "
                        "set actor_critic={}"));
  EXPECT_THAT(ParseWith("", {"actor_critic.gamma=0.9", "ppo.epochs=4"}),
              FailsWith("--set ppo.epochs=4: the job has actor_critic, not ppo"));
  EXPECT_THAT(ParseWith("model: {layers: {actor: relu}}", {"model.mlp.activation=relu"}),
              FailsWith("the job has model.layers, not model.mlp"));
  EXPECT_THAT(ParseWith("", {"model.layers.actor.1.linear.size=8"}),
              FailsWith("the job has model.layers.actor[1].tanh, not"));
  EXPECT_EQ(JobWith("ppo: {}", {"actor_critic={}", "actor_critic.gamma=0"}).actor_critic().gamma(),
            0);
}

TEST(Override, ReachesIntoOptionsWithoutConvertingThem) {
  EXPECT_THAT(FormatJob(JobWith("", {"env.options.a=8", "env.options.b.c=[1, 2]",
                                     "env.options.b.c.1=8.0", "env.options.d='8'"})),
              HasSubstr(R"(options: {a: 8, b: {c: [1, 8.0]}, d: "8"})"));
}

TEST(Override, LeavesTheOtherUsesOfAnAnchorAlone) {
  const v1::LayersSpec layers =
      JobWith("model: {layers: {actor: &a [relu], critic: *a}}", {"model.layers.actor.0=tanh"})
          .model()
          .layers();
  EXPECT_TRUE(layers.actor(0).has_tanh());
  EXPECT_TRUE(layers.critic(0).has_relu());
}

TEST(Override, NamesTheFlagInItsErrors) {
  for (const auto& [assignment, error] : Refusals{
           {"seed", "write it as path.to.field=value"},
           {"rollout..steps=1", "write it as path.to.field=value"},
           {"seed=", "the value is missing"},
           {"rollout.step=1", R"(unknown key "step" in rollout; did you mean "steps"?)"},
           {"rollout.steps=0", "rollout.steps must be from 1 to 65536, not 0"},
           {"rollout={steps: 0}", "rollout.steps must be from 1 to 65536, not 0"},
           {"actor_critic.gamma=0,9",
            "actor_critic.gamma must be a number, not \"0,9\", which has"},
           {"actor_critic.temperature.start=0", "actor_critic.temperature must be above 0"},
           {"seed.low=1", "seed is a single value"},
           {"model.mlp.hidden.2=1", "model.mlp.hidden is a list of 2, counted from 0, and has no"},
           {"model.mlp.hidden=[1", "this is not valid YAML"},
           {"stop.steps=null", "stop.steps is required"},
       }) {
    EXPECT_THAT(ParseWith("rollout: {steps: 4}", {assignment}),
                FailsWith(absl::StrCat("--set ", assignment, ": ", error)));
  }
  EXPECT_THAT(ParseWith("execution: {reproducible: true}", {"stop.seconds=5"}),
              FailsWith("--set stop.seconds=5: stop.seconds cannot be set when"));
  EXPECT_THAT(ParseWith("rollout: {steps: 0}", {"rollout.shards=2"}), FailsWith("job.yaml:3: "));
}

TEST(NearestName, ForgivesTyposAndCaseButDoesNotGuess) {
  const std::vector<std::string_view> names = {"lambda_actor", "lambda_critic", "gamma", "end"};
  EXPECT_EQ(NearestName("lamdba_critic", names), "lambda_critic");
  EXPECT_EQ(NearestName("lambdaActor", names), "lambda_actor");
  EXPECT_EQ(NearestName("GAMMA", names), "gamma");
  EXPECT_EQ(NearestName("edn", names), "end");
  EXPECT_EQ(NearestName("discount", names), "");
  EXPECT_EQ(NearestName("", names), "");
}

TEST(Quoted, KeepsAnyBytesShortValidAndOnOneLine) {
  EXPECT_EQ(Quoted("it's \"é\"\n"), R"("it's \"é\"\n")");
  EXPECT_EQ(Quoted("\xff"), R"("\xff")");
  EXPECT_EQ(Quoted(std::string(79, 'x') + "éé"), '"' + std::string(79, 'x') + "...\"");
}

}  // namespace
}  // namespace eligo
