"""Drafted tokens save steps, and change no answer."""

import pytest

import ort_cl
from decoding import random_ids, reference_greedy

GREEDY = {"temperature": 0, "ignore_eos": True}
PARAGRAPH = (
    "The lighthouse keeper climbed the narrow stairs every evening before dusk. He cleaned the great lens, trimmed the "
    "wick, and wrote the weather in a red notebook. Ships passed far out at sea, and none of their crews ever learned "
    "his name. In winter the storms shook the tower, but the light never once went out."
)


@pytest.fixture(scope="module")
def folder(random_model):
    return random_model(tie_word_embeddings=False)


def answer_and_stats(folder, prompt, tokens, settings, **keywords):
    with ort_cl.Generator(folder, **keywords) as generator:
        answer = generator.tokens(prompt, tokens, **settings)
        return list(answer), generator.stats()


# A bias that leaves few tokens makes text repeat, though not for ever.
FEW = {"logit_bias": dict.fromkeys((5, 6), 30.0), "ignore_eos": True}


@pytest.mark.parametrize(
    "settings", [FEW | {"temperature": 0, "frequency_penalty": 0.1}, FEW | {"temperature": 1, "seed": 3}]
)
def test_drafts_from_the_text_change_no_token(folder, settings):
    want, plain = answer_and_stats(folder, [5, 6, 5], 150, settings, speculate=0)
    got, stats = answer_and_stats(folder, [5, 6, 5], 150, settings)
    assert got == want
    assert plain["tokens_drafted"] == 0 < stats["tokens_accepted"] < stats["tokens_drafted"]
    assert stats["steps"] == 150 - stats["tokens_accepted"]


def test_a_draft_model(folder, random_model):
    prompt = random_ids(20).tolist()
    want = reference_greedy(folder, prompt, 120)
    got, stats = answer_and_stats(folder, prompt, 120, GREEDY, draft=folder)
    assert got == want
    assert stats["tokens_accepted"] == stats["tokens_drafted"]
    assert stats["steps"] == 25  # the prompt, and then five tokens at a time

    got, stats = answer_and_stats(folder, prompt, 120, GREEDY, draft=random_model(seed=1, tie_word_embeddings=False))
    assert got == want
    assert 0 < stats["tokens_drafted"] < 25, "drafting should back off"


@pytest.mark.parametrize(("keywords", "message"), [({"speculate": 16}, "from 0 to 15"), ({"speculate": 0}, "is off")])
def test_wrong_settings(folder, keywords, message):
    with pytest.raises(ort_cl.InvalidArgument, match=message):
        ort_cl.Generator(folder, draft=folder, **keywords)


@pytest.mark.long
def test_repeating_a_paragraph_takes_half_the_steps(smollm2):
    request = f'Repeat this paragraph exactly, but replace "red" with "blue":\n\n{PARAGRAPH}'
    with ort_cl.Generator(smollm2) as generator:
        answer = generator.stream([{"role": "user", "content": request}], 100, temperature=0)
        text, stats = "".join(answer), generator.stats()
    print(answer.tokens.count, "tokens in", stats["steps"], "steps")
    assert "none of their crews ever learned his name" in text
    assert answer.tokens.count >= 2 * stats["steps"]
