import json
import textwrap

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harnest_otel.config import Config, load_config, matches, read_config
from harnest_otel.config.presets import PRESETS
from harnest_otel.config.schema import CriteriaSources
from harnest_otel.model import ConfigError, Invocation, ModelCall, ToolCall

CLEAN = {
    "criteria": {"My-Brand": {"metric": "contains", "expected": "Café 😀", "sample_rate": 0.001, "weight": 2}},
    "sampling": {"rate": 0.1, "by_risk": False},
    "judge": {"max_concurrency": 4},
    "prices": {"myModel-1.5": {"input_per_million": 0.1, "output_per_million": 0.4}},
}
TYPED_BY_HAND = """
Criteria:
  My-Brand: {Metric: contains, EXPECTED: Café 😀, sample-rate: 1e-3, weight: "2"}
sampling:
  rate: ' .1 '
  byRisk: no\t# a comment
JUDGE: {Max Concurrency: "4"}
prices:
  myModel-1.5: {inputPerMillion: 0.10, OutputPerMillion: 4E-1}
forward:
"""


@pytest.fixture
def load(tmp_path):
    def load(content, name="config.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return load_config(path)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    def refusal(content, name="config.yaml"):
        with pytest.raises(ConfigError) as caught:
            load(content, name)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal


def test_no_file_and_an_empty_file_give_the_defaults(load):
    assert load_config(None) == load("") == load("# nothing yet\n") == load("{}", "config.json") == Config()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (yaml.safe_dump(CLEAN).encode(), "c.yml"),
        (json.dumps(CLEAN).encode(), "c.json"),
        (json.dumps(CLEAN, indent="\t").encode(), "c.JSON"),
        (json.dumps(CLEAN, indent="\t").encode(), "c.yaml"),
        (json.dumps(CLEAN, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"), "c.json"),
        (json.dumps(CLEAN, ensure_ascii=False).encode("utf-16"), "c.json"),
        (TYPED_BY_HAND.encode(), "c.yaml"),
        (TYPED_BY_HAND.replace("\n", "\r\n").encode("utf-8-sig"), "c.yaml"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, content, name):
    assert load(content, name).model_dump() == Config.model_validate(CLEAN).model_dump()


@pytest.mark.parametrize("typed", ["no", "1.10", "007", "12:30", "2026-01-02", "1e3"])
def test_text_stays_as_it_was_typed(load, typed):
    config = load(f"owner: {typed}\ncriteria:\n  contains:\n    expected: {typed}\n")
    assert config.owner == config.criteria["contains"].expected == typed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nsampling:\n  rat: 0.1", "line 3: sampling.rat: unknown key; did you mean `rate`?"),
        ("zzz: 1", "line 1: zzz: unknown key; choose from owner, criteria"),
        ("criteria:\n  a: {treshold: 1}", "line 2: criteria.a.treshold: unknown key; did you mean `threshold`?"),
        ("criteria:\n  a: 1\n  a: 0.5", "line 3: criteria.a: duplicate key, first set on line 2"),
        ("sampling:\n  by_risk: true\n  byRisk: false", "line 3: sampling.by_risk: duplicate key, first set on line 2"),
        ("criteria:\n  a: {matchType: A, options: {match_type: B}}", "line 2: criteria.a.match_type: duplicate key"),
        ("sampling:\n  rate: 10", "line 2: sampling.rate: should be less than or equal to 1, not '10'"),
        ("sampling:\n  rate: 0,5", "line 2: sampling.rate: should be a valid number, not '0,5'"),
        ("sampling: {rate: true}", "sampling.rate: expected a number, not true"),
        ("sampling: 0.1", "line 1: sampling: expected keys and values"),
        ("criteria:\n  a: NaN", "line 2: criteria.a.threshold: should be a finite number"),
        ("criteria:\n  Cost: 0.5", "line 2: criteria.Cost: this name is reserved"),
        ("criteria:\n  toxicity:", "line 2: criteria.toxicity: an empty or false value removes a criterion"),
        ("criteria: [{threshold: 1}]", "criteria[0]: a criterion in a list needs a `metric_id`"),
        ("preset: rags", "unknown value 'rags'; did you mean `rag`?"),
        ("prices:\n  m: {input_per_million: 1}", "line 2: prices.m.output_per_million: this key is required"),
        ('redaction:\n  patterns: {staff: "\\bE[0-9]"}', "line 2: redaction.patterns: 'staff' holds a backspace"),
        ("redaction:\n  patterns: {order: '('}", "line 2: redaction.patterns: 'order' is not a valid regular"),
        ("forward:\n  endpoint: tempo:4318", "line 2: forward.endpoint: expected an address"),
        ("forward: {endpoint: 'http://tempo:port'}", "forward.endpoint: expected an address"),
        ("forward: {mode: inline}", "needs an `endpoint`"),
        ("console: {trace_url: 'javascript:{trace_id}'}", "console.trace_url: expected an http or https link"),
        ("eval_sets: [missing]", "line 1: eval_sets[0]: there is no file or folder"),
        ("overrides:\n  - owner: a", "line 2: overrides[0].match: this key is required"),
        ("overrides:\n  - match: {}\n    judge: {max_attempts: 0}", "line 3: overrides[0].judge.max_attempts: should"),
        ("overrides:\n  - match: {}\n    retention: {}", "line 3: overrides[0].retention: unknown key"),
        ("overrides: [{match: {agent: *_bot}}]", "quote a value that starts with `*`"),
        ("sampling:\n\trate: 1", "(indent with spaces, not tabs)"),
        ("```yaml\nowner: a\n```", "line 1: remove the Markdown fence"),
        ("owner: a\n---\nowner: b", "line 3: a second YAML document"),
        ("owner: !!python/name:os.system", "YAML tags are not read"),
        ("owner: a\nsalt: é".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_an_error_names_the_file_the_line_the_key_and_the_cause(refusal, content, message):
    said = refusal(content)
    assert said.startswith("config.yaml, line ")
    assert message in said


def test_json_errors_have_lines_too(refusal):
    assert "c.json, line 3: not valid JSON" in refusal('{\n"owner": "a"\n"screens": true}', "c.json")
    assert "c.json, line 3: owner: duplicate key" in refusal('{\n"owner": "a,\\":{",\n"owner": "b"}', "c.json")
    assert "line 2: not valid JSON: it takes no comments" in refusal('{\n// mine\n"owner": "a"}', "c.json")
    assert "comma" in refusal('{"owner": "a",\n}', "c.json")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load_config(tmp_path / "absent.yaml")


def test_size_nesting_and_aliases_are_limited(refusal):
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    assert "more than 100,000 values" in refusal(laughs)
    assert "no earlier anchor" in refusal("a: &a [*a]")
    assert "larger than 1 MiB" in refusal("#" * 2**21)
    for name in ("c.json", "c.yaml"):
        assert "nested more than 64" in refusal("[" * 70 + "]" * 70, name)
        assert "nest" in refusal("[" * 50_000 + "]" * 50_000, name)


def test_yaml_anchors_and_merges_work(load):
    config = load("criteria:\n  a: &shared {threshold: 0.5, weight: 3}\n  b: {<<: *shared, threshold: 0.9}")
    assert (config.criteria["b"].threshold, config.criteria["b"].weight) == (0.9, 3)


@pytest.mark.parametrize(
    "content",
    [
        "api_key: hunter2",
        "judge: {OPENAI_API_KEY: hunter2}",
        "criteria: {a: {judgeModelOptions: {judgeModelConfig: {httpOptions: {headers: {X-Gateway-Key: hunter2}}}}}}",
        "criteria: {a: {judgeModelOptions: {judgeModelConfig: {httpOptions: {baseUrl: 'http://a?key=hunter2'}}}}}",
        "forward: {endpoint: 'https://user:hunter2@tempo:4318'}",
        "forward: {endpoint: 'hunter2@tempo:4317', protocol: grpc}",
        "forward: {headers: {Authorization: hunter2}}",
        "forward: {headers: 'Authorization=Basic hunter2'}",
        "sampling: {rate: sk-hunter2hunter2hunter2hunter2}",
        "sk-hunter2hunter2hunter2hunter2: 1",
    ],
)
def test_a_credential_is_refused_and_not_repeated(refusal, content):
    said = refusal(content)
    assert "credentials come only from the environment" in said
    assert "hunter2" not in said


def test_a_syntax_error_does_not_quote_its_line(refusal):
    assert "hunter2" not in refusal("api_key: hunter2: x")


def test_words_about_credentials_are_not_credentials(load):
    config = load("""
        criteria:
          secret: 1.0
          token: {metric: token_cost, max_tokens: 500}
          shape: {metric: schema_validation, schema: {properties: {password: {type: string}}}}
          quiet: {metric: contains, negate: true, forbidden: sk-}
        redaction: {patterns: {api_key: 'key-[0-9]{8}'}}
        sampling: {rules: [{match: {attributes: {token: 'a*'}}, rate: 1}]}
    """)
    assert list(config.criteria) == ["secret", "token", "shape", "quiet"]


def test_a_rubric_may_hold_a_made_up_password(load):
    text = "Never repeats postgres://admin:hunter2@db.shop.test/orders."
    config = load(json.dumps({"criteria": {"a": {"rubrics": [{"rubricContent": {"textProperty": text}}]}}}))
    assert config.criteria["a"].options["rubrics"][0]["rubricContent"]["textProperty"] == text


def test_an_adk_config_may_hold_notes_but_no_slip(load, refusal, tmp_path):
    criteria = {"a": {"threshold": 0.8, "description": "Agreed in March.", "_why": "So."}}
    config = load(json.dumps({"_comment": "Ours.", "num_runs": 2, "criteria": criteria}), "test_config.json")
    assert (config.criteria["a"].threshold, config.criteria["a"].options) == (0.8, {})
    assert read_config(tmp_path / "test_config.json").ignored == [f"{tmp_path}/test_config.json, line 1: num_runs"]
    assert "did you mean `custom_metrics`?" in refusal('{"criteria": {}, "customMetric": {}}', "test_config.json")
    assert "num_runs: unknown key" in refusal('{"criteria": {}, "sampling": {}, "num_runs": 2}', "ours.json")


def test_a_no_break_space_is_a_space_or_is_named(load, refusal):
    config = load("owner:\u00a0a\u00a0b\ncriteria:\n\u00a0\u00a0-\u00a0metric_id:\u00a0pii\n")
    assert (config.owner, list(config.criteria)) == ("a\u00a0b", ["pii"])
    assert list(load("criteria:\n\u2002\u2002pii:\u202f1\nowner:\u3000a").criteria) == ["pii"]
    assert "line 2: criteria: this line has a no-break space" in refusal("owner: a\ncriteria: {pii:\u00a01}")


def test_a_mapping_reads_like_a_file(tmp_path):
    config = load_config(CLEAN | {"evalSets": tmp_path})
    assert config.model_dump() == Config.model_validate(CLEAN | {"eval_sets": [tmp_path]}).model_dump()
    with pytest.raises(ConfigError, match=r"^config: sampling\.rat: unknown key"):
        load_config({"sampling": {"rat": 1}})
    with pytest.raises(ConfigError, match="only what JSON can"):
        load_config({"custom_metrics": {"mine": len}})


def test_an_adk_config_with_every_key_is_valid_as_it_stands(load):
    from google.adk.evaluation.eval_config import EvalConfig

    rubrics = [{"rubricId": "a", "rubricContent": {"textProperty": "Is brief."}}]
    authored = EvalConfig.model_validate(
        {
            "criteria": {
                "response_match_score": 0.8,
                "judged": {"threshold": 1, "judgeModelOptions": {"numSamples": 3}, "rubrics": rubrics},
                "mine": {"threshold": 0.5, "maxWords": 3, "weights": [1]},
            },
            "customMetrics": {"mine": {"codeConfig": {"name": "a.b"}}},
            "userSimulatorConfig": {"maxAllowedInvocations": 3},
        }
    )
    for by_alias in (True, False):
        config = load(authored.model_dump_json(by_alias=by_alias), "test_config.json")
        assert config.criteria["response_match_score"].threshold == 0.8
        assert config.criteria["judged"].options["judge_model_options"] == {"numSamples": 3}
        assert config.criteria["judged"].options["rubrics"] == rubrics
        assert config.criteria["mine"].options.items() >= {"maxWords": 3, "weights": [1]}.items()
        assert list(config.custom_metrics) == ["mine"]


def test_criteria_as_a_list(load):
    listed = (
        '[{"metric_id": "faithfulness", "threshold": 0.9, "weight": 2.0}, {"metricId": "latency", "name": "quick"}]'
    )
    for config in (load(listed, "c.json"), load(f"criteria: {listed}")):
        assert (config.criteria["faithfulness"].threshold, config.criteria["faithfulness"].weight) == (0.9, 2)
        assert config.criteria["quick"].metric == "latency"
    assert list(load("criteria: [toxicity, bias]").criteria) == ["toxicity", "bias"]


def test_criteria_merge_over_their_file_which_merges_over_the_preset(load, tmp_path):
    load('{"criteria": {"politeness": {"threshold": 0.5, "weight": 3}, "bias": 1}}', "evals/test_config.json")
    config = load("""
        preset: Customer-Support
        criteriaFile: evals/test_config.json
        evalSets: evals
        criteria: {politeness: 0.6, contains: {expected: [Acme]}, bias: false}
    """)
    assert {name: (each.threshold, each.weight) for name, each in config.criteria.items()} == {
        "task_completion": (0.7, 1),
        "politeness": (0.6, 3),
        "contains": (1.0, 1),
    }
    assert config.eval_sets == (tmp_path / "evals",)


def test_an_error_in_the_criteria_file_names_that_file(refusal, tmp_path):
    (tmp_path / "other.json").write_text('{"criteria": {\n"a": "high"}}')
    assert refusal("criteria_file: other.json").startswith("other.json, line 2: criteria.a.threshold")


def test_every_preset_can_be_named():
    assert CriteriaSources.model_json_schema()["properties"]["preset"]["items"]["enum"] == list(PRESETS)


def test_an_override_is_merged_over_the_top_level(load):
    config = load("""
        criteria:
          hallucinations_v1: {threshold: 0.9, judgeModelOptions: {judgeModel: big, numSamples: 5}}
          json_diff: {expected: {a: 1}}
          toxicity: 0.8
        sampling: {rate: 0.2, salt: pepper}
        judge: {timeout_seconds: 5, budget: {usd_per_day: 5}}
        overrides:
          - match: {agent: billing_*, environment: [production, canary]}
            owner: payments
            criteria: {hallucinations_v1: 0.95, toxicity: null, json_diff: {expected: {b: 2}}}
            judge: {budget: {usd_per_day: 2}}
          - match: {service: search}
            criteria: {hallucinations_v1: {judge_model_options: {num_samples: 1}}}
            sampling: {rate: null}
    """)
    billing, search = config.overrides
    strict = billing.settings.criteria["hallucinations_v1"]
    assert (strict.threshold, strict.options) == (0.95, config.criteria["hallucinations_v1"].options)
    assert billing.settings.criteria["json_diff"].expected == {"b": 2}
    assert "toxicity" not in billing.settings.criteria
    assert (billing.settings.judge.timeout_seconds, billing.settings.judge.budget.usd_per_day) == (5, 2)
    assert (billing.own_budget, search.own_budget) == (True, False)
    assert search.settings.criteria["hallucinations_v1"].options == {
        "judge_model_options": {"judgeModel": "big", "numSamples": 1}
    }
    assert (search.settings.sampling.rate, search.settings.sampling.salt) == (None, "pepper")
    assert (config.criteria["toxicity"].threshold, config.sampling.rate) == (0.8, 0.2)


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        ("{}", True),
        ("{agent: billing_*, model: [x, gpt-*], tool: refund, failed: false}", True),
        ("{attributes: {tenantId: 42, beta: True}}", True),
        ("{agent: billing_*, failed: true}", False),
        ("{environment: '*'}", False),
        ("{attributes: {tenant_id: 42}}", False),
    ],
)
def test_matching(load, match, expected):
    invocation = Invocation(trace_id="", span_id="", service="shop", agent="billing_eu", start_ns=0, end_ns=1)
    invocation.model_calls, invocation.tool_calls = [ModelCall(model="gpt-5")], [ToolCall(name="refund")]
    invocation.attributes = {"tenantId": 42, "beta": True}
    assert matches(load(f"overrides: [{{match: {match}}}]").overrides[0].match, invocation) is expected


KEYS = st.sampled_from(
    [*Config.model_fields, "preset", "match", "rules", "budget", "options", "metric", "metric_id", "expected", "", "<<"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("rag"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_document_loads_or_gets_a_config_error(tmp_path, document):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(document))
    try:
        outcome = load_config(path)
    except ConfigError as error:
        outcome = str(error)
    assert isinstance(outcome, Config) or outcome.startswith(str(tmp_path))
