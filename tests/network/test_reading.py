"""How `network_model` reads a table: codes for missing, labels from other packages, groups, and misread files."""

import ast
import io
import logging
import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi
from pymc_ising._base.items import read_frame, read_items
from tests.datasets import data_file
from tests.pymc.conftest import _compile_nothing  # noqa: F401

RNG = np.random.default_rng(0)
LIKERT = pd.DataFrame(RNG.integers(1, 6, (40, 5)), columns=list("abcde"))
YES_NO = pd.DataFrame(RNG.integers(2, size=(40, 4)), columns=list("abcd"))
SEX = np.repeat([1, 2], 20)
OFTEN = ["Never", "Rarely", "Sometimes", "Often", "Always"]
AGREE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def read(frame, levels=None, missing=None):
    return read_items(read_frame(frame), levels, missing)


def answers(lowest, highest, n_rows=300):
    return pd.DataFrame(np.random.default_rng(1).integers(lowest, highest + 1, (n_rows, 4)), columns=list("abcd"))


def with_codes(frame, codes):
    """In one row of twenty, every item has a code."""
    frame = frame.copy()
    frame.iloc[::20] = np.resize(codes, len(frame[::20]))[:, None]
    return frame


def suggested(frame):
    """The `missing` that the refusal names."""
    with pytest.raises(ValueError, match="`missing=") as caught:
        read(frame)
    return ast.literal_eval(re.search("`missing=(.*?)`", str(caught.value))[1])


def through_stata(frame, labels):
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, value_labels=dict.fromkeys(frame, labels))
    file.seek(0)
    return pd.read_stata(file)


def scores_of(model):
    return model["x_scores"].get_value()


def with_cell(frame, value, column="b"):
    frame = frame.astype({column: object if isinstance(value, str) else float})
    frame.loc[3, column] = value
    return frame


def test_mixed_items_are_scored_and_logged(caplog):
    often = pd.Categorical(["never", "often", None, "rarely"], ["never", "rarely", "often", "always"], ordered=True)
    columns = {"likert": [1, 2, 4, 5], "one or two": [2, 1, 1, 2], ("a", 1): ["Yes", "no ", "", "Y"], 7: often}
    frame = pd.DataFrame(columns | {"spin": [-1, 1, 1, -1], "bool": [True, False, True, True]})
    with caplog.at_level(logging.INFO, "pymc"):
        model = pmi.network_model(frame)
    expected = [[0, 1, 3, 4], [1, 0, 0, 1], [1, 0, -1, 1], [0, 2, -1, 1], [0, 1, 1, 0], [1, 0, 1, 1]]
    np.testing.assert_array_equal(scores_of(model).T, expected)
    for line in ("1 to 5: likert", "1 or 2: one or two", "never < rarely < often < always: 7", "2 cells are missing"):
        assert line in caplog.text
    assert model.named_vars_to_dims["thresholds"] == ("item", "score")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LIKERT.assign(id=range(40)), {}, "'id' differs in every row"),
        (LIKERT.assign(age=RNG.integers(18, 60, 40)), {}, "'age' has .* too many"),
        (LIKERT.assign(name="Kim"), {}, "'name' holds 'Kim'"),
        (LIKERT.assign(wave=2019), {}, "'wave' holds only 2019"),
        (LIKERT.assign(blank=np.nan), {}, "no answer at all to 'blank'"),
        (with_cell(LIKERT, 2.5), {}, "'b' holds 2.5"),
        (with_cell(LIKERT, np.inf), {}, "'b' holds inf"),
        (with_cell(LIKERT, 99), {}, "'b' holds 99, apart"),
        (with_cell(LIKERT, 6), {}, "'b' holds 6, rarely, and beyond"),
        (with_cell(LIKERT, 0), {}, "'b' holds 0, rarely, and beyond"),
        (with_cell(YES_NO, 2), {}, "'b' holds 2, rarely, and beyond"),
        (with_cell(LIKERT, 7), {}, "'b' holds 7, apart"),
        (with_cell(LIKERT, "?"), {}, r"'b' holds '\?'"),
        (with_cell(LIKERT, -9), {}, "'b' holds -9"),
        (with_cell(YES_NO, -1), {}, "'b' holds -1"),
        (with_cell(YES_NO, 9), {}, "'b' holds 9"),
        (LIKERT.mask(LIKERT == 5, 9), {}, "'a' holds 9"),
        (with_cell(LIKERT, 99), {"levels": range(1, 6)}, "'b' holds 99"),
        (LIKERT[["a", "a", "b"]], {}, "repeated"),
        (pd.DataFrame({"a;b": ["1;2"]}), {}, "separator"),
        (LIKERT.set_axis([1, "1", "c", "d", "e"], axis=1), {}, "read the same: '1'"),
        (LIKERT, {"missing": {"z": 9}}, "`missing` names 'z'"),
        (LIKERT, {"missing": [5], "levels": range(1, 6)}, "Both `levels` and `missing` list 5"),
        (LIKERT.assign(b=9), {"missing": 9}, "no answer at all to 'b'"),
        *((LIKERT, {"groups": ["f", "m", odd, odd] * 10}, "a missing group") for odd in ("", " ", "NA", ".")),
        *((LIKERT, {"groups": [1, 2, odd, odd] * 10}, f"include '{odd}'") for odd in (-99, -1, 9, 99)),
        (LIKERT.assign(sex=SEX), {"groups": SEX}, "groups='sex'"),
        (LIKERT.assign(sex=SEX), {"groups": pd.Series(SEX).map({1: "m", 2: "f"})}, "groups='sex'"),
        (pd.concat([LIKERT[:20], LIKERT[20:].rename(columns={"b": "B"})]), {"groups": SEX}, "both 'b' and 'B'"),
        (LIKERT[:0], {}, "no rows"),
        (LIKERT, {"groups": "sex"}, "names 'sex'"),
        (LIKERT, {"groups": ["f", "m"]}, "each of the 40 rows"),
        (LIKERT, {"groups": ["f"] * 40}, "from 2 to"),
        (LIKERT, {"groups": ["f", "m", "F ", "m"] * 10}, "case or spaces"),
        (LIKERT, {"groups": ["f"] * 39 + ["m"]}, "only one row: 'm'"),
        (with_cell(YES_NO, np.nan), {"groups": "b"}, "missing in the rows 3"),
        (LIKERT, {"priors": {"difference": pm.Normal.dist()}}, "this model's priors are"),
        (LIKERT, {"priors": {"inclusion": 1.5}}, "between 0 and 1"),
        (LIKERT, {"graph": pmi.complete(list("abcdf"))}, "absent: 'f'"),
    ],
)
def test_what_is_no_item_or_no_group_is_refused_by_name(data, options, message):
    with pytest.raises(ValueError, match=message):
        pmi.network_model(data, **options)


def test_a_constant_column_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="same answer to 'b'"):
        assert (scores_of(pmi.network_model(LIKERT.assign(b=3)))[:, 1] == 2).all()


def test_blank_rows_of_a_file_need_no_group():
    frame = LIKERT.assign(group=[0, 1] * 20).reindex(range(42))
    with pytest.warns(UserWarning, match="rows 40, 41 have no group and no answer"):
        model = pmi.network_model(frame, groups="group")
    assert model.coords["group"] == ("0", "1")
    np.testing.assert_array_equal(scores_of(model), LIKERT - 1)


def test_a_level_that_nobody_chose_keeps_its_score():
    gappy = LIKERT.assign(b=LIKERT["b"].replace(4, 3))
    np.testing.assert_array_equal(scores_of(pmi.network_model(gappy)), gappy - 1)
    np.testing.assert_array_equal(scores_of(pmi.network_model(gappy, levels=range(7))), gappy)


@pytest.mark.parametrize("groups", [[-1, 1], [-1, 0, 1], [8, 9], ["+", "-"]])
def test_groups_that_only_resemble_codes(groups):
    assert len(pmi.network_model(LIKERT, groups=np.resize(groups, 40)).coords["group"]) == len(groups)


def test_a_group_may_lack_an_item():
    frame = pd.concat([LIKERT[:20].drop(columns="b"), LIKERT[20:].drop(columns="c")])[LIKERT.columns]
    np.testing.assert_array_equal(scores_of(pmi.network_model(frame, groups=SEX)), frame.fillna(0) - 1)


@pytest.mark.parametrize(
    ("lowest", "highest", "codes"),
    [
        (1, 5, [8, 9]),
        (1, 4, [7, 8, 9]),
        (1, 4, [-2, -1]),
        (0, 1, [-1]),
        (0, 3, [-1]),
        (0, 2, [-2, -1]),
        (1, 7, [9]),
        (1, 7, [8, 9]),
        (0, 10, [77, 88, 99]),
        (1, 5, [-9, 99]),
    ],
)
def test_codes_are_refused_with_the_argument_that_reads_them(lowest, highest, codes):
    frame = with_codes(answers(lowest, highest), codes)
    assert suggested(frame) == codes
    expected = (frame - lowest).mask(frame.isin(codes), -1)
    np.testing.assert_array_equal(scores_of(pmi.network_model(frame, missing=codes)), expected)


def test_a_rare_minus_one_beside_rare_symptoms_or_a_centred_item():
    symptoms = with_codes((answers(1, 10) == 1).astype(int), [-1])
    assert suggested(symptoms) == [-1]
    beside = with_codes(answers(0, 1), [-1]).assign(mood=answers(-3, 3)["a"])
    assert suggested(beside) == {name: [-1] for name in "abcd"}


def test_a_code_of_one_item_is_an_answer_to_another():
    frame = with_codes(answers(1, 5), [9]).assign(pain=answers(0, 10)["a"])
    missing = suggested(frame)
    assert missing == {name: [9] for name in "abcd"}
    items = read(frame, missing=missing)
    assert items.levels == ((1, 2, 3, 4, 5),) * 4 + (tuple(range(11)),)
    assert items.scores.isna().sum().tolist() == [15, 15, 15, 15, 0]
    with pytest.raises(ValueError, match=r"'pain' has answers on both sides of 9.*dict"):
        read(frame, missing=[9])


@pytest.mark.parametrize(("lowest", "highest"), [(-1, 1), (-2, 2), (-3, 3), (1, 9), (0, 8), (0, 10)])
def test_scales_that_include_the_usual_codes(lowest, highest):
    pd.testing.assert_frame_equal(read(answers(lowest, highest)).scores, answers(lowest, highest) - float(lowest))


def test_an_item_on_which_nobody_chose_zero():
    frame = answers(-1, 1).replace({"b": {0: 1}})
    pd.testing.assert_frame_equal(read(frame).scores, frame + 1.0)


def test_the_levels_found_read_the_same_table_again():
    words = pd.Categorical.from_codes(LIKERT["a"] - 1, OFTEN, ordered=True)
    frame = pd.DataFrame({"a": words, "b": LIKERT["b"], "c": YES_NO["c"] > 0, "d": 2 * YES_NO["d"] - 1})
    items = read(frame)
    assert items.levels == (tuple(OFTEN), (1, 2, 3, 4, 5), ("no", "yes"), (-1, 1))
    pd.testing.assert_frame_equal(read(frame, dict(zip(frame, items.levels, strict=True))).scores, items.scores)


@pytest.mark.parametrize("label", ["Don't know", "Refused", "-9. Not applicable", "Prefer not to say", 99])
def test_stata_s_labels_for_missing_are_never_a_score(label):
    numbers = with_codes(answers(1, 5), [99])
    frame = through_stata(numbers, dict(enumerate(OFTEN, 1)) | ({} if label == 99 else {99: label}))
    assert suggested(frame) == [label]
    pd.testing.assert_frame_equal(read(frame, missing=label).scores, numbers.mask(numbers == 99) - 1.0)


def test_other_labels_from_stata():
    numbers = with_codes(answers(1, 5), [9])
    expected = numbers.mask(numbers == 9) - 1.0
    pd.testing.assert_frame_equal(read(through_stata(numbers, dict(enumerate(OFTEN, 1)) | {9: "N/A"})).scores, expected)
    ends_only = through_stata(numbers, {1: "Not at all", 5: "Very"})
    assert suggested(ends_only) == [9]
    pd.testing.assert_frame_equal(read(ends_only, missing=9).scores, expected)
    yes_no = through_stata(with_codes(answers(1, 2), [9]), {1: "yes", 2: "no", 9: "dk/refused"})
    assert read(yes_no, missing=suggested(yes_no)).levels == (("yes", "no"),) * 4


@pytest.mark.parametrize("unchosen", [1, 3, 5])
def test_a_label_scores_the_same_in_an_item_that_lacks_another(unchosen):
    numbers = answers(1, 5).replace({"b": {unchosen: 2}})
    frame = through_stata(numbers, dict(enumerate(OFTEN, 1)))
    assert len(frame["b"].cat.categories) == 4
    pd.testing.assert_frame_equal(read(frame).scores, numbers - 1.0)
    frame["b"] = frame["b"].cat.reorder_categories(frame["b"].cat.categories[::-1])
    assert read(frame).scores["b"].tolist() == (5 - numbers["b"]).tolist()


def test_items_that_lack_different_labels():
    numbers = answers(1, 5)[["a", "b"]].replace({"a": {2: 1}, "b": {4: 5}})
    frame = through_stata(numbers, dict(enumerate(OFTEN, 1)))
    with pytest.raises(ValueError, match=r"space the same labels differently.*`levels`"):
        read(frame)
    pd.testing.assert_frame_equal(read(frame, OFTEN).scores, numbers - 1.0)


def test_the_alphabet_is_no_order():
    frame = (LIKERT - 1).map(AGREE.__getitem__).astype("category")
    with pytest.raises(ValueError, match="order is not known") as caught:
        read(frame)
    assert "categorical" not in str(caught.value)
    ordered = frame.apply(lambda column: column.cat.as_ordered())
    with pytest.raises(ValueError, match=r"Agree < Disagree < Neutral < Strongly agree .* alphabet.*`levels`"):
        read(ordered)
    pd.testing.assert_frame_equal(read(ordered, AGREE).scores, LIKERT - 1.0)
    numbered = (LIKERT - 1).map(lambda score: f"{score}. {AGREE[score]}").astype(pd.CategoricalDtype(ordered=True))
    pd.testing.assert_frame_equal(read(numbered).scores, LIKERT - 1.0)


def test_a_level_that_read_csv_turned_into_nan():
    levels = ["None", "Mild", "Severe"]
    text = answers(0, 2).map(levels.__getitem__).to_csv(index=False) + ",,,Mild\n"
    with pytest.raises(ValueError, match="keep_default_na=False"):
        read(pd.read_csv(io.StringIO(text)), levels)
    scores = read(pd.read_csv(io.StringIO(text), keep_default_na=False), levels).scores
    np.testing.assert_array_equal(scores, [*answers(0, 2).to_numpy(), [np.nan, np.nan, np.nan, 1]])


HEADER, BODY = YES_NO.to_csv(index=False, lineterminator="\n").split("\n", 1)
QUESTIONS = "Sad?,Tired?,Tense?,Angry?"


@pytest.mark.parametrize("reader", [pmi.network_model, pmi.fit_younes])
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["Survey", HEADER, BODY], "title above its header.*`skiprows`"),
        (["Survey,,,", ",,,", HEADER, BODY], "title above its header.*`skiprows`"),
        ([HEADER, QUESTIONS, BODY], r"questions, units.*`skiprows=\[1\]`"),
        ([HEADER, QUESTIONS, "QID1,QID2,QID3,QID4", BODY], r"`skiprows=\[1, 2\]`"),
        ([HEADER, "0-1,0-1,0-1,0-1", BODY], r"units.*`skiprows=\[1\]`"),
        ([QUESTIONS, HEADER, BODY], "`skiprows=1` if that row is the real header"),
        (["sep=;", HEADER.replace(",", ";"), BODY.replace(",", ";")], "`sep=` line.*`skiprows=1`"),
        (["sep=,", HEADER, BODY], "`sep=` line.*`skiprows=1`"),
        ([HEADER, BODY, "1,.,0,1"], r"`na_values=\['\.'\]`"),
        ([HEADER, BODY, "1,#NULL!,0,1"], r"`na_values=\['#NULL!'\]`"),
        ([HEADER, BODY.replace("0", "")], "tick boxes.*`converters="),
    ],
)
def test_a_misread_file_is_refused_with_its_cause(reader, lines, cause):
    with pytest.raises(ValueError, match=cause):
        reader(pd.read_csv(io.StringIO("\n".join(lines))))


def test_the_cure_for_tick_boxes():
    frame = pd.read_csv(io.StringIO(f"{HEADER}\n{BODY.replace('0', '')}"), converters=dict.fromkeys("abcd", bool))
    np.testing.assert_array_equal(read(frame).scores, YES_NO)


@pytest.mark.parametrize("name", ["ability", "adhd", "bfi", "boredom", "epi", "mood_diary", "spi", "wenchuan"])
def test_real_questionnaires_need_no_argument(name):
    frame = pd.read_csv(data_file(f"{name}.csv")).drop(columns=["date", "beep", "language"], errors="ignore")
    for part in (frame, frame.iloc[:, :4], frame.iloc[:, 1::3], frame[:: len(frame) // 150]):
        pd.testing.assert_frame_equal(read(part).scores, (part - part.min()).astype(float))
