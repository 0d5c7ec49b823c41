"""Requests that share a generator: its steps, its pages and its memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ort_cl
from decoding import GENAI_FORMS, prompt_tolerance, random_ids, reference_greedy
from graphs import parse
from matching import FP32_MODEL, assert_matches
from test_forms import PLAIN_FORMS

GREEDY = {"temperature": 0, "repetition_penalty": 1, "ignore_eos": True}
PAGE = 16


def prompts_of(*lengths):
    return [random_ids(length, seed=seed).tolist() for seed, length in enumerate(lengths)]


def at_once(generator, prompts, tokens, **settings):
    streams = [generator.tokens(prompt, tokens, **GREEDY | settings) for prompt in prompts]
    with ThreadPoolExecutor(len(streams)) as readers:
        return list(readers.map(list, streams))


def growth(generator, key, work):
    before = generator.stats()[key]
    work()
    return generator.stats()[key] - before


@pytest.fixture(scope="module")
def folder(random_model):
    return random_model(tie_word_embeddings=False)


@pytest.fixture(scope="module")
def generator(folder):
    with ort_cl.Generator(folder, speculate=0) as loaded:
        yield loaded
        assert loaded.stats()["pages_used"] == 0


def test_streams_join_and_leave_with_their_own_settings(folder, generator):
    prompts = prompts_of(9, 1, 70, 4, 33, 2)
    settings = [
        GREEDY,
        GREEDY | {"repetition_penalty": 2},
        *({"temperature": 1, "top_p": p, "seed": 7, "ignore_eos": True} for p in (1, 0.7)),
        GREEDY | {"logprobs": 2},
        GREEDY | {"presence_penalty": 1},
    ]
    lengths = [40, 7, 25, 31, 12, 20]

    def answer(i):
        return list(generator.tokens(prompts[i], lengths[i], **settings[i]))

    alone = [answer(i) for i in range(6)]
    assert alone[0] == reference_greedy(folder, prompts[0], 40)
    with ThreadPoolExecutor(6) as clients:
        assert list(clients.map(answer, range(6))) == alone


def test_a_batch_shares_steps_and_is_not_padded(folder):
    with ort_cl.Generator(folder, speculate=0) as generator:
        list(generator.batch(prompts_of(200, *[4] * 15), 5, **GREEDY))
        stats = generator.stats()
    assert (stats["steps"], stats["tokens_computed"]) == (5, 260 + 4 * 16)


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(form, marks=[] if form in ("optimum_llama", "converted_qwen2_int8") else pytest.mark.long)
        for form in PLAIN_FORMS | GENAI_FORMS
    ],
)
def test_every_form_serves_several_streams(shared, form):
    with ort_cl.Generator(shared / "llm" / form, speculate=0) as generator:
        prompts, tolerance = prompts_of(21, 3, 1), prompt_tolerance(form, generator, PLAIN_FORMS | GENAI_FORMS)
        batch = generator.batch(prompts, 4, logprobs=0, **GREEDY)
        list(batch)
        stats = generator.stats()
        for prompt, answer in zip(prompts, batch.answers, strict=True):
            tokens = [entry.token for entry in answer.logprobs]
            logits = generator.logits(prompt, tokens[:-1]).astype(np.float64)
            want = logits[range(4), tokens] - np.log(np.exp(logits).sum(1))
            assert np.abs(want - [entry.logprob for entry in answer.logprobs]).max() <= tolerance * np.abs(logits).max()
    # Dynamic quantisation takes its scale from all of a step's rows, so strangers' must stay apart.
    assert ("dynamic quantisation" in stats.get("unshared", ""), stats["steps"]) == (
        (True, 12) if "int8" in form else (False, 4)
    )


def test_conversations_that_take_turns_reuse_their_pages(folder, generator):
    histories = [random_ids(90, seed=100 + i).tolist() for i in range(3)]
    for turn in range(3):
        for history in histories:
            answer = generator.tokens(history, 6, **GREEDY)
            tokens = list(answer)
            assert tokens == reference_greedy(folder, history, 6)
            assert answer.reused == (turn and (len(history) - 4) // PAGE * PAGE)
            history += [*tokens, 7, 8, 9]


def test_a_common_beginning_is_computed_once(folder, generator):
    prompts = [[*random_ids(96, seed=50), *ending] for ending in prompts_of(3, 3, 3, 3)]
    got = []
    assert growth(generator, "tokens_reused", lambda: got.extend(generator.batch(prompts, 3, **GREEDY))) == 3 * 96
    assert np.transpose(got).tolist() == [reference_greedy(folder, prompt, 3) for prompt in prompts]


def test_readers_that_stall_or_leave_harm_no_other(folder, generator):
    prompts, options = prompts_of(5, 6, 7, 8), ort_cl.RunOptions()
    stalled, closed = (generator.tokens(prompt, 400, **GREEDY) for prompt in prompts[:2])
    cancelled = generator.tokens(prompts[2], 400, run_options=options, **GREEDY)
    waiting = generator.tokens(prompts[2], 400, constrained=True)
    kept = generator.tokens(prompts[3], 60, **GREEDY)
    next(closed), next(cancelled)
    closed.close()
    options.terminate = True
    assert list(kept) == reference_greedy(folder, prompts[3], 60)
    assert list(stalled) == reference_greedy(folder, prompts[0], 400)
    with pytest.raises(ort_cl.errors.Cancelled):
        next(cancelled)
    assert (list(closed), closed.finish_reason) == ([], None)
    waiting.close()


def test_closing_a_stream_wakes_its_reader(generator):
    busy = generator.batch(prompts_of(*[2] * 256), 500, **GREEDY)
    queued, got = generator.tokens([1], 5, **GREEDY), []
    reader = threading.Thread(target=lambda: got.append(list(queued)))
    reader.start()
    queued.close()
    reader.join()
    busy.close()
    assert got == [[]]
    list(generator.tokens([1], 1))


def with_nodes(folder, text):
    """Puts nodes that make checked_ids between input_ids and the model."""
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        node.input[:] = ["checked_ids" if name == "input_ids" else name for name in node.input]
    for node in reversed(parse(f"g (int64[b, n] input_ids) => (int64[b, n] checked_ids) {{ {text} }}").graph.node):
        model.graph.node.insert(0, node)
    onnx.save(model, folder / "model.onnx")
    return folder


def test_a_request_that_fails_harms_no_other(random_model):
    table = ", ".join(str(9999 if i == 1 else i) for i in range(512))
    nodes = f"table = Constant<value_ints = [{table}]>()\n checked_ids = Gather(table, input_ids)"
    folder, prompts = with_nodes(random_model(tie_word_embeddings=False), nodes), [[5, 6, 7], [5, 1, 7], [8, 9]]
    with ort_cl.Generator(folder) as generator:
        good, bad, other = generator.batch(prompts, 4, **GREEDY).answers
        with pytest.raises(ort_cl.InvalidArgument, match="Gather"):
            next(bad)
        assert [list(good), list(other)] == [reference_greedy(folder, prompts[i], 4) for i in (0, 2)]


def test_a_graph_that_waits_for_the_device_runs_one_request_a_step(random_model):
    nodes = """least_id = ReduceMin<keepdims = 0>(input_ids)
        zero_id = Constant<value_int = 0>()
        negative_id = Less(least_id, zero_id)
        checked_ids = If(negative_id) <then_branch = t () => (int64[b, n] x) { x = Abs(input_ids) },
                                       else_branch = e () => (int64[b, n] y) { y = Identity(input_ids) }>"""
    folder, prompts = with_nodes(random_model(tie_word_embeddings=False), nodes), prompts_of(19, 9)
    with ort_cl.Generator(folder) as generator:
        assert at_once(generator, prompts, 12) == [reference_greedy(folder, prompt, 12) for prompt in prompts]
        assert "a branch depends on the tokens" in generator.stats()["unshared"]


def test_requests_wait_or_start_again_when_memory_runs_out(random_model):
    folder = random_model(tie_word_embeddings=False, num_key_value_heads=2, max_position_embeddings=4096)
    prompts = prompts_of(20, 45, 3, 30, 17, 60)
    with ort_cl.Generator(folder, speculate=0) as generator:
        alone = [list(generator.tokens(prompt, 170, **GREEDY)) for prompt in prompts]
        stats = generator.stats()
    page_bytes = stats["cache_bytes"] // stats["pages"]
    limit = stats["device_bytes"] - stats["cache_bytes"] + 50 * page_bytes
    with ort_cl.Generator(folder, {"memory_limit": limit}, speculate=0) as generator:
        assert at_once(generator, prompts, 170) == alone
        stats = generator.stats()
        assert (stats["preemptions"] > 0, stats["pages_used"]) == (True, 0)
        for prompt, tokens in [(random_ids(3000), 1), ([1, 2], 3000)]:
            with pytest.raises(ort_cl.errors.OutOfMemory, match="can never fit"):
                generator.tokens(prompt, tokens, **GREEDY)
        assert at_once(generator, prompts[:2], 170) == alone[:2]


@pytest.mark.long
def test_compiling_ahead_takes_no_room_from_prompts(random_model):
    folder, refusals = random_model(vocab_size=50_000, max_position_embeddings=40_000, num_hidden_layers=12), set()
    for compilers in (2, 4):
        with ort_cl.Generator(folder, {"memory_limit": "80M", "cache_dir": "", "compilers": compilers}) as generator:
            next(generator.tokens(random_ids(20), 1, **GREEDY))
            with pytest.raises(ort_cl.errors.OutOfMemory, match="at most") as refusal:
                list(generator.tokens([7] * 39_000, 1, **GREEDY))
            refusals.add(str(refusal.value))
    assert len(refusals) == 1


@pytest.fixture
def long_model(random_model):
    return random_model(tie_word_embeddings=False, num_key_value_heads=2, max_position_embeddings=8192)


def short_of_memory(folder, pages=200):
    """Returns options that leave room for about so many pages, and no large step."""
    with ort_cl.Generator(folder) as generator:
        list(generator.tokens([1, 2, 3], 2, **GREEDY))
        stats = generator.stats()
    page_bytes = stats["cache_bytes"] // stats["pages"]
    return {"memory_limit": stats["device_bytes"] - stats["cache_bytes"] + pages * page_bytes}


def steps_for_a_batch(generator):
    prompts = [np.random.default_rng(generator.stats()["steps"] + i).integers(256, size=8) for i in range(16)]
    return growth(generator, "steps", lambda: list(generator.batch(prompts, 10, **GREEDY)))


def test_an_answer_that_outgrows_the_memory_slows_no_later_request(long_model):
    with ort_cl.Generator(long_model, short_of_memory(long_model)) as generator:
        before, answer = steps_for_a_batch(generator), generator.tokens([1, 2, 3], **GREEDY)
        with pytest.raises(ort_cl.errors.OutOfMemory):
            list(answer)
        assert answer.count > 120 * PAGE
        assert steps_for_a_batch(generator) == before == 10


def test_a_prompt_that_nearly_fills_the_memory_is_read_in_few_steps(long_model):
    folder, options, prompt = long_model, short_of_memory(long_model), random_ids(175 * PAGE)
    with ort_cl.Generator(folder, speculate=0) as generator:
        want = list(generator.tokens(prompt, 20, **GREEDY))
    with ort_cl.Generator(folder, options, speculate=0) as generator:
        steps_for_a_batch(generator)
        assert list(generator.tokens(prompt, 20, **GREEDY)) == want
        assert generator.stats()["tokens_computed"] < 1.5 * len(prompt)
        assert [steps_for_a_batch(generator) for _ in range(2)][-1] == 10


def test_a_sliding_window_lets_long_requests_fit_a_small_memory(long_model):
    folder, requests = with_a_window(long_model), [([1, 2, 3], 5), ([1, 2, 3], 1200), (random_ids(1200), 5)]
    answers = []
    for options in ({}, short_of_memory(folder, 50)):
        with ort_cl.Generator(folder, options, speculate=0) as generator:
            answers.append([list(generator.tokens(*request, **GREEDY)) for request in requests])
    assert answers[1] == answers[0]


def test_log_probabilities_survive_a_step_that_runs_out_of_memory(shared):
    folder, prompts = shared / "llm/checkpoint_qwen2", [[i + 1, 2, 3] * 3 for i in range(16)]
    answers = []
    for options in [{}] + [{"memory_limit": f"{limit}K"} for limit in range(640, 760, 20)]:
        with ort_cl.Generator(folder, options, precision="fp32", context_length=256) as generator:
            streams = [generator.tokens(prompt, 10 + 3 * i, logprobs=1, **GREEDY) for i, prompt in enumerate(prompts)]
            answers.append([list(stream) for stream in streams])
    assert answers[1:] == answers[:-1]


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("allowed", [0, 5])
def test_a_mask_and_a_bias_that_leave_no_token_are_an_error(generator, allowed, temperature):
    answer = generator.tokens([1, 2, 3], 3, constrained=True, temperature=temperature, logit_bias={allowed: -np.inf})
    answer.allow([1 << (5 - allowed)])
    assert next(answer) == 5 - allowed
    answer.allow([1 << allowed])
    with pytest.raises(ort_cl.errors.InvalidArgument, match=r"no token may come next.*logit_bias"):
        next(answer)


def with_a_window(folder):
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        if node.op_type == "GroupQueryAttention":
            node.attribute.append(onnx.helper.make_attribute("local_window_size", 20))
    onnx.save(model, folder / "model.onnx")
    return folder


def test_a_sliding_window_frees_the_pages_behind_it(random_model):
    folder, prompt = with_a_window(random_model(tie_word_embeddings=False)), random_ids(50).tolist()
    everything = np.full(16, -1, np.int32)
    with ort_cl.Generator(folder) as generator:
        answer, got = generator.tokens(prompt, 150, constrained=True, **GREEDY), []
        for _ in range(149):
            answer.allow(everything)
            got.append(next(answer))
        assert generator.stats()["pages_used"] <= 3
    assert got == reference_greedy(folder, prompt, 149)


@pytest.mark.parametrize("company", [0, 2])
def test_masks_that_come_early_or_late_give_the_same_answer(random_model, company):
    folder, prompt = random_model(tie_word_embeddings=False), random_ids(13).tolist()
    masks = np.random.default_rng(0).integers(-(2**31), 2**31, (45, 16)).astype(np.int32)
    with ort_cl.Generator(folder) as generator:
        others = [generator.tokens(random_ids(5 + i).tolist(), 60, **GREEDY) for i in range(company)]
        answer, got = generator.tokens(prompt, len(masks), constrained=True, frequency_penalty=0.3, **GREEDY), []
        for i, mask in enumerate(masks):
            time.sleep(0.1 * (i in (3, 40)))  # longer than a step waits
            answer.allow(mask)
            got.append(next(answer))
        assert [len(list(other)) for other in others] == [60] * company
        for i, logits in enumerate(generator.logits(prompt, got[:-1])):
            allowed = np.unpackbits(masks[i].view(np.uint8), bitorder="little")[: len(logits)]
            assert (
                got[i]
                == np.where(allowed, logits - 0.3 * np.bincount(got[:i], minlength=len(logits)), -np.inf).argmax()
            )


def test_longrope_starts_again_when_its_frequencies_change(shared):
    folder = shared / "families" / "genai_phi3_longrope"
    case = np.load(folder / "logits.npz")
    ids, first = [*case["prompt"], *case["steps"]], len(case["prompt"])
    with ort_cl.Generator(folder) as generator:
        assert_matches(generator.logits(case["prompt"], case["steps"]), case["logits"], FP32_MODEL)
        # Sequences on both sides of the change, with pages in common, side by side.
        chosen = next(generator.batch([ids[:length] for length in range(first, len(ids) + 1)], 1, **GREEDY))
        assert chosen == case["logits"].argmax(1).tolist()
        whole = list(generator.tokens(case["prompt"], 20, **GREEDY))
        assert whole == [generator.logits([*case["prompt"], *whole[:i]]).argmax() for i in range(20)]


@pytest.mark.long
def test_nothing_compiles_after_warming_up(folder):
    rng = np.random.default_rng(0)
    with ort_cl.Generator(folder, {"cache_dir": ""}) as generator:
        options = ort_cl.RunOptions()
        threading.Timer(0.2, setattr, (options, "terminate", True)).start()
        with pytest.raises(ort_cl.errors.Cancelled):
            generator.warm_up(options)
        generator.warm_up()
        built, left = generator.stats()["programs_built"], 200
        choices = [GREEDY, {"temperature": 1, "top_p": 0.9}, {"repetition_penalty": 1.3, "logprobs": 3}]
        while left > 0:
            count = int(rng.integers(1, 65))
            prompts = [rng.integers(3, 320, int(2 ** rng.uniform(0, 8.5))) for _ in range(count)]
            for stream in [generator.tokens(p, int(rng.integers(1, 30)), **choices[rng.integers(3)]) for p in prompts]:
                list(stream)
            left -= count
        assert generator.stats()["programs_built"] == built > 0
