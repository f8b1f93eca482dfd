"""From a user's covariates to a design matrix."""

import numpy as np
import pandas as pd
import pytest

from pymc_ising._base.covariates import choose_codings, covariate_table, design_matrix

FRAME = pd.DataFrame({"age": [30, 41.5, 52, 30], "town": ["b", "a", "c", "a"], "x": [0, 1, 1, 0]}, list("wxyz"))


def coded(column):
    table = pd.DataFrame({"z": column})
    return design_matrix(table, choose_codings(table))


@pytest.mark.parametrize(
    "column",
    [[0, 1, 1], [False, True, True], ["no", "Yes ", "Y"], ["0", "1", "1.0"], pd.array([0, 1, 1], "Int64")],
    ids=str,
)
def test_every_spelling_of_yes_and_no_gives_one_column(column):
    assert coded(column).to_dict("list") == {"z": [0, 1, 1]}


def test_categories_are_compared_with_the_first():
    assert coded(["b", "a", "c"]).to_dict("list") == {"z: b": [1, 0, 0], "z: c": [0, 0, 1]}
    assert coded(pd.Categorical([3, 1, 3], [4, 3, 1])).to_dict("list") == {"z: 1": [0, 1, 0]}


def test_new_rows_are_coded_as_the_old_ones_were():
    codings = choose_codings(FRAME)
    np.testing.assert_array_equal(design_matrix(FRAME.iloc[[2], ::-1], codings), [[52, 0, 1, 1]])
    with pytest.raises(ValueError, match="holds 'd', but must be one of 'a', 'b', 'c'"):
        design_matrix(FRAME.assign(town="d"), codings)
    with pytest.raises(ValueError, match="'age' are not among the columns"):
        design_matrix(FRAME.drop(columns="age"), codings)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, np.nan, 3, np.nan], "missing in the rows 1, 3"),
        (["a", "b", "Don't know"], "missing, as .* in the rows 2"),
        ([20, 35, 41, 999], "holds 999"),
        ([20, 35, 41, -99], "holds -99"),
        ([1, 2, np.inf], "finite number"),
        ([4, 4, 4], "in every row"),
        (["1", "2", "many"], "numbers, and also 'many'"),
        (["Male", "male", "female"], "differ only in case"),
        (["home", "home.", "work"], "a full stop"),
        (["7,5", "8,0", "6,5"], "decimal comma"),
        (pd.date_range("2020", periods=3), "dates"),
        ([f"p{number}" for number in range(40)], "40 categories"),
    ],
)
def test_a_doubtful_covariate_is_refused(column, message):
    with pytest.raises(ValueError, match=message):
        coded(column)


def test_covariates_come_by_name_or_as_a_table():
    table, taken = covariate_table(FRAME, "age")
    assert (list(table), taken) == (["age"], ["age"])
    table, taken = covariate_table(FRAME, FRAME[["town", "age"]].iloc[::-1])
    assert table.equals(FRAME[["town", "age"]])
    assert taken == ["town", "age"]
    assert covariate_table(FRAME, 1 - FRAME[["x"]])[1] == []
    assert list(covariate_table(FRAME, np.eye(4, 2))[0].index) == list("wxyz")
    for given, message in ((["aeg"], "names 'aeg'"), (np.ones(3), "3 rows"), (["x", "x"], "repeated")):
        with pytest.raises(ValueError, match=message):
            covariate_table(FRAME, given)
