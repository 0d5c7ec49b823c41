"""Batches, sampling, reuse of the cache, and the context's limit."""

import math

import numpy as np
import onnx
import pytest

import ort_cl
from decoding import Decoder, reference_greedy, reference_session
from graphs import parse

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
        assert rows_of(generator.batch(PROMPTS, 12, temperature=0)) == want


def test_a_batch_gives_the_same_text_as_one_by_one(smollm2):
    prompts = [[{"role": "user", "content": "Name the capital of France."}], "One, two, three,", "The sun is a"]
    with ort_cl.Generator(smollm2) as generator:
        alone = ["".join(generator.stream(prompt, 12, temperature=0, stop="six")) for prompt in prompts]
        assert generator.complete(prompts, 12, temperature=0, stop="six") == alone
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


def test_a_turn_reads_only_its_new_tokens(random_model):
    folder = random_model(max_position_embeddings=4096, tie_word_embeddings=False)
    history = np.random.default_rng(0).integers(3, 320, 1100).tolist()
    with ort_cl.Generator(folder) as generator:

        def launches_to_read(prompt):
            tokens = generator.tokens(prompt, 4, **GREEDY)
            launches, answer = generator.stats()["launches"], list(tokens)
            assert answer == reference_greedy(folder, prompt, 4)
            return launches, answer

        # A long prompt is read in two chunks, unless most of it is in the cache.
        afresh, answer = launches_to_read(history)
        assert launches_to_read([*history, *answer, 7, 8, 9])[0] < afresh
        assert launches_to_read([*history[:-50], 7, 8, 9])[0] < afresh
        assert launches_to_read([1, *history])[0] == afresh


def test_an_abandoned_stream_leaves_the_cache_right(folder, generator):
    first = generator.tokens(PROMPTS[0], 50, **GREEDY)
    prompt = [*PROMPTS[0], next(first), next(first), next(first), 7]
    assert list(generator.tokens(prompt, 8, **GREEDY)) == reference_greedy(folder, prompt, 8)
    with pytest.raises(ort_cl.Fail, match="one at a time"):
        next(first)


def test_a_step_that_waits_for_the_device_loses_no_token(random_model):
    """An If on the token waits for the queue, while the step before it has yet to be read."""
    folder = random_model(tie_word_embeddings=False)
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        node.input[:] = ["checked_ids" if name == "input_ids" else name for name in node.input]
    check = parse("""g (int64[b, n] input_ids) => (int64[b, n] checked_ids) {
        least_id = ReduceMin<keepdims = 0>(input_ids)
        zero_id = Constant<value_int = 0>()
        negative_id = Less(least_id, zero_id)
        checked_ids = If(negative_id) <then_branch = t () => (int64[b, n] x) { x = Abs(input_ids) },
                                       else_branch = e () => (int64[b, n] y) { y = Identity(input_ids) }>
    }""")
    for node in reversed(check.graph.node):
        model.graph.node.insert(0, node)
    onnx.save(model, folder / "model.onnx")
    with ort_cl.Generator(folder) as generator:
        assert list(generator.tokens(PROMPTS[0], 12, **GREEDY)) == reference_greedy(folder, PROMPTS[0], 12)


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
        got = []
        with pytest.raises(ort_cl.InvalidArgument, match="context of 12 tokens is full"):
            got.extend(generator.tokens(PROMPTS[0], **GREEDY))
        assert got == list(generator.tokens(PROMPTS[0], 4, **GREEDY)) == reference_greedy(folder, PROMPTS[0], 4)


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
    ],
)
def test_wrong_arguments(generator, prompts, settings, message):
    with pytest.raises(ort_cl.InvalidArgument, match=message):
        generator.batch(prompts, 4, **settings)
