from mvpqa.features.graph.relations import split_relation_name


def test_camel_case_splits_around_single_letter_word():
    assert split_relation_name("NotHasAPart") == "not has a part"
