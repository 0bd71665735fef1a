from mvpqa.features.mke.keywords import find_keywords


def test_keywords_are_distinct_lemmas_without_stop_words():
    keywords, *others = find_keywords(["Where do the dogs' owners walk a dog?", "???", "What is it?"], 2)
    assert keywords[0] == "dog"
    assert len(set(keywords)) == 2
    assert others == [[], []]
