"""Batches, sampling, and the context's limit."""

import json
import math
import shutil

import numpy as np
import pytest

import ort_cl
from decoding import Decoder, reference_greedy, reference_session

GREEDY = {"temperature": 0, "repetition_penalty": 1, "ignore_eos": True}
PROMPTS = [np.random.default_rng(n).integers(3, 320, n).tolist() for n in (9, 1, 33, 4)]


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "llm" / "genai_qwen2_fp32_cpu"


@pytest.fixture(scope="module")
def generator(folder):
    with ort_cl.Generator(folder) as loaded:
        yield loaded


def rows_of(steps):
    return [[token for token in row if token is not None] for row in zip(*steps, strict=True)]


def test_a_batch_gives_each_prompts_own_tokens(folder, generator):
    assert rows_of(generator.batch(PROMPTS, 24, **GREEDY)) == [reference_greedy(folder, p, 24) for p in PROMPTS]


@pytest.mark.parametrize("form", ["optimum_qwen2", "optimum_llama", "opset23_qwen2", "genai_qwen2_int4_cpu"])
def test_a_batch_equals_one_by_one_in_other_forms(shared, form):
    with ort_cl.Generator(shared / "llm" / form) as generator:
        alone = [list(generator.tokens(prompt, 12, **GREEDY)) for prompt in PROMPTS]
        assert rows_of(generator.batch(PROMPTS, 12, **GREEDY)) == alone


def test_rows_end_on_their_own_end_tokens(random_model):
    plain = random_model(tie_word_embeddings=False)
    whole = [reference_greedy(plain, prompt, 12) for prompt in PROMPTS]
    ends = [whole[0][3], whole[2][7]]
    want = [row[: next((i for i, token in enumerate(row) if token in ends), None)] for row in whole]
    assert len({len(row) for row in want}) > 2
    with ort_cl.Generator(random_model(tie_word_embeddings=False, eos_token_id=ends)) as generator:
        batch = generator.batch(PROMPTS, 12, temperature=0)
        assert rows_of(batch) == want
    assert [answer.finish_reason for answer in batch.answers] == ["stop" if len(row) < 12 else "length" for row in want]


def test_a_batch_gives_the_same_text_as_one_by_one(smollm2):
    prompts = [[{"role": "user", "content": "Name the capital of France."}], "One, two, three,", "The sun is a"]
    with ort_cl.Generator(smollm2) as generator:
        alone = ["".join(generator.stream(prompt, 12, temperature=0, stop="six")) for prompt in prompts]
        assert generator.complete(prompts, 12, temperature=0, stop="six") == alone
        answers = generator.answers(prompts[1:], 12, temperature=0, stop="six")
        assert [(list(answer), answer.finish_reason)[1] for answer in answers] == ["stop", "length"]
    assert "Paris" in alone[0]
    assert alone[1] == " four, five, "


def exact_distribution(logits, seen, temperature, top_k, top_p, repetition_penalty):
    scores = logits.astype(np.float64)
    scores[seen] = np.where(scores[seen] < 0, scores[seen] * repetition_penalty, scores[seen] / repetition_penalty)
    order = np.argsort(-scores)[: top_k or None]
    weights = np.exp((scores[order] - scores.max()) / temperature)
    kept = np.cumsum(weights) - weights < top_p * weights.sum()
    chances = np.zeros(len(scores))
    chances[order[kept]] = weights[kept] / weights[kept].sum()
    return chances


def assert_drawn_from(tokens, chances):
    """Pearson's test, which right samples fail about three times in 100,000. Rare tokens share a cell."""
    counts, expected = np.bincount(tokens, minlength=len(chances)), chances * len(tokens)
    assert not counts[chances == 0].any()
    rare = expected < 5
    counts, expected = (np.append(cells[~rare], cells[rare].sum()) for cells in (counts, expected))
    counts, expected = counts[expected > 0], expected[expected > 0]
    freedom = len(counts) - 1
    assert freedom >= 3
    spread = 2 / (9 * freedom)  # Wilson and Hilferty's approximation, at four standard deviations
    assert ((counts - expected) ** 2 / expected).sum() < freedom * (1 - spread + 4 * math.sqrt(spread)) ** 3


@pytest.fixture(scope="module")
def last_logits(folder):
    session = reference_session(folder / "model.onnx")
    return lambda ids: Decoder(session, folder).feed([ids])["logits"][0, -1]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "penalty"), [(1, 0, 1, 1), (2, 7, 1, 1), (1.5, 0, 0.6, 1), (0.8, 20, 0.8, 1.5)]
)
def test_samples_follow_the_exact_distribution(last_logits, generator, temperature, top_k, top_p, penalty):
    prompt = PROMPTS[3]
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "repetition_penalty": penalty}
    pairs = []
    for seed in range(16):
        pairs += rows_of(generator.batch([prompt] * 250, 2, seed=seed, ignore_eos=True, **settings))
    first, second = np.array(pairs).T
    assert_drawn_from(first, exact_distribution(last_logits(prompt), prompt, **settings))
    # The second token must not depend on the first one's noise, and its penalty must count the first.
    after = {t: exact_distribution(last_logits([*prompt, t]), [*prompt, t], **settings) for t in set(first)}
    assert all(after[one][two] > 0 for one, two in pairs)
    assert_drawn_from(second, np.mean([after[token] for token in first], axis=0))


def test_the_penalty_counts_the_prompt_and_the_answer(folder, last_logits, generator):
    ids = PROMPTS[0] + reference_greedy(folder, PROMPTS[0], 2)
    prompt = list(ids)
    for _ in range(12):
        ids.append(int(exact_distribution(last_logits(ids), ids, 1, 1, 1, 3).argmax()))
    assert ids[-12:] != reference_greedy(folder, prompt, 12)
    assert list(generator.tokens(prompt, 12, **GREEDY | {"repetition_penalty": 3})) == ids[-12:]


def test_a_seed_repeats(generator):
    one, again, other = (
        list(generator.tokens([5], 16, temperature=2, top_k=0, seed=s, ignore_eos=True)) for s in (1, 1, 2)
    )
    assert one == again != other


def test_draws_depend_only_on_the_seed_and_the_position(generator):
    settings = {"temperature": 2, "top_k": 0, "seed": 9, "ignore_eos": True}
    whole = list(generator.tokens(PROMPTS[0], 16, **settings))
    assert list(generator.tokens(PROMPTS[0] + whole[:5], 11, **settings)) == whole[5:]
    assert rows_of(generator.batch(PROMPTS[::-1], 16, **settings))[-1] == whole


def test_min_p(last_logits, generator):
    chances = exact_distribution(last_logits(PROMPTS[3]), [], 2, 0, 1, 1)
    chances[chances < 0.3 * chances.max()] = 0
    tokens = next(generator.batch([PROMPTS[3]] * 1000, 1, temperature=2, top_k=0, min_p=0.3, seed=0, ignore_eos=True))
    assert_drawn_from(tokens, chances / chances.sum())


def test_top_p_asks_for_a_draw_from_a_greedy_model(generator):
    assert len(set(next(generator.batch([PROMPTS[3]] * 20, 1, top_p=0.99, seed=0, ignore_eos=True)))) > 1


def greedy_with(last_logits, prompt, count, change):
    """Takes the likeliest token after change(scores, answer) has adjusted them."""
    answer = []
    for _ in range(count):
        scores = last_logits(prompt + answer).astype(np.float64)
        change(scores, answer)
        answer.append(int(scores.argmax()))
    return answer


def test_penalties_and_biases(last_logits, generator):
    biases = {7: 6.0, 8: 5.0, 9: 5.5, int(last_logits(PROMPTS[0]).argmax()): -math.inf}

    def change(scores, answer):
        counts = np.bincount(answer, minlength=len(scores))
        scores -= 0.8 * (counts > 0) + 0.4 * counts
        scores[list(biases)] += list(biases.values())

    want = greedy_with(last_logits, PROMPTS[0], 30, change)
    assert 3 < len(set(want)) < 30
    got = generator.tokens(PROMPTS[0], 30, presence_penalty=0.8, frequency_penalty=0.4, logit_bias=biases, **GREEDY)
    assert list(got) == want


def test_logprobs_are_the_models_own(last_logits, generator):
    answer = generator.tokens(PROMPTS[0], 3, temperature=3, top_k=0, seed=1, logprobs=20, ignore_eos=True)
    tokens = list(answer)
    for i, (token, logprob, alternatives) in enumerate(answer.logprobs):
        logits = last_logits(PROMPTS[0] + tokens[:i]).astype(np.float64)
        want = logits - np.log(np.exp(logits).sum())
        assert [token, *dict(alternatives)] == [tokens[i], *np.argsort(-want)[:20]]
        assert [logprob, *dict(alternatives).values()] == pytest.approx(want[[token, *dict(alternatives)]], abs=1e-3)
    assert len(answer.logprobs) == 3


def test_a_mask_limits_each_token(last_logits, generator):
    masks = np.random.default_rng(0).random((8, 288)) < 0.1
    answer, got = generator.tokens(PROMPTS[0], 8, constrained=True, **GREEDY), []
    with pytest.raises(ort_cl.InvalidArgument, match="hasn't been told"):
        next(answer)
    with pytest.raises(ort_cl.InvalidArgument, match="allows no token"):
        answer.allow(np.zeros(10, np.int32))
    for mask in masks:
        answer.allow(np.packbits(mask, bitorder="little").view(np.int32))
        got.append(next(answer))

    def change(scores, answer):
        scores[~np.pad(masks[len(answer)], (0, 32))] = -math.inf

    assert got == greedy_with(last_logits, PROMPTS[0], 8, change)


def with_generation_config(folder, tmp_path, **settings):
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    config = json.loads((copy / "genai_config.json").read_text())
    config["search"] |= settings
    (copy / "genai_config.json").write_text(json.dumps(config))
    return copy


def test_a_generation_configs_rules(folder, last_logits, tmp_path):
    prompt, biases = PROMPTS[0], dict.fromkeys(range(10, 14), 20.0)

    def change(scores, answer):
        ids = prompt + answer
        scores[list(biases)] += 20
        scores[[10, *([11, 12] if not answer else []), *([12] if ids[-1] == 13 else [])]] = -math.inf
        scores[[ids[i + 2] for i in range(len(ids) - 2) if ids[i : i + 2] == ids[-2:]]] = -math.inf

    rules = {"suppress_tokens": [10], "begin_suppress_tokens": [11, 12], "bad_words_ids": [[13, 12]]}
    copy = with_generation_config(folder, tmp_path, no_repeat_ngram_size=3, max_length=20, **rules)
    with ort_cl.Generator(copy) as generator:
        want = greedy_with(last_logits, prompt, 24, change)
        assert list(generator.tokens(prompt, 24, logit_bias=biases, **GREEDY)) == want
        assert list(generator.tokens(prompt, logit_bias=biases, **GREEDY)) == want[: 20 - len(prompt)]


@pytest.mark.parametrize("setting", [{"num_beams": 4}, {"max_time": 0.9}, {"sequence_bias": [[[1], 2.0]]}])
def test_a_generation_config_that_cannot_be_honoured(folder, tmp_path, setting):
    with pytest.raises(ort_cl.InvalidArgument, match=f"genai_config.json: {next(iter(setting))} is .*isn't supported"):
        ort_cl.Generator(with_generation_config(folder, tmp_path, **setting))


def test_config_json_serves_a_model_with_no_generation_config(checkpoint):
    (checkpoint / "generation_config.json").unlink()
    path = checkpoint / "config.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"no_repeat_ngram_size": 1, "max_length": 20}))
    with ort_cl.Generator(checkpoint, precision="fp32", context_length=40) as generator:
        answer = list(generator.tokens([1, 2, 3], ignore_eos=True))
    assert len(set(answer)) == len(answer) > 20
    path.write_text(json.dumps(config | {"num_beams": 4}))
    with pytest.raises(ort_cl.InvalidArgument, match=r"/config\.json: num_beams is 4"):
        ort_cl.Generator(checkpoint, precision="fp32")


def test_terminate_stops_a_stream(generator):
    options = ort_cl.RunOptions()
    tokens = generator.tokens([5], 50, run_options=options, **GREEDY)
    next(tokens)
    options.terminate = True
    with pytest.raises(ort_cl.errors.Cancelled):
        next(tokens)


def test_the_context_limit(folder):
    with ort_cl.Generator(folder, context_length=12) as generator:
        with pytest.raises(ort_cl.InvalidArgument, match="33 tokens don't fit the model's context of 12"):
            generator.tokens(PROMPTS[2])
        batch = generator.batch([PROMPTS[0], PROMPTS[3]], **GREEDY)
        assert rows_of(batch) == [reference_greedy(folder, PROMPTS[0], 4), reference_greedy(folder, PROMPTS[3], 9)]
        assert [answer.finish_reason for answer in batch.answers] == ["length", "length"]


@pytest.mark.parametrize(
    ("prompts", "settings", "message"),
    [
        ([[1], []], {}, "empty"),
        ([[1, 320]], {}, "outside the vocabulary"),
        ([[2**40]], {}, "outside the vocabulary"),
        ([[1.5]], {}, "flat list of token ids"),
        ([1, 2], {}, "flat list of token ids"),
        ([[1]], {"temperature": math.nan}, "must be finite"),
        ([[1]], {"top_k": -1}, "top_k: got -1"),
        ([[1]], {"logit_bias": {320: 1}}, "logit_bias: token 320"),
        ([[1]], {"logit_bias": dict.fromkeys(range(320), -math.inf)}, "forbids every token"),
        ([[1]], {"logprobs": 21}, "logprobs is 21"),
    ],
)
def test_wrong_arguments(generator, prompts, settings, message):
    with pytest.raises(ort_cl.InvalidArgument, match=message):
        generator.batch(prompts, 4, **settings)
