import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowdiff.errors import InputError
from lowdiff.tables import limits, read_table

CLEAN = "name,a,b,c\nx,1.5,2000.25,3\ny,2.5,-1.125,7\nz,0.5,4.5,9\n"
MATRIX = [[1.5, 2000.25, 3], [2.5, -1.125, 7], [0.5, 4.5, 9]]
HEAD, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
NOISE = np.random.default_rng(0).normal(size=(30, 6)).round(4)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": "# " + CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands points": EUROPEAN.replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("2000", "2\N{NO-BREAK SPACE}000"),
    "thousands commas": CLEAN.replace("2000.25", '"2,000.25"'),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "padded title": "Report,,,\n,,,\n" + CLEAN,
    "export details": "sep=,\n# Exported: 2020-01-02\nSamples,3\n\n" + CLEAN,
    "group names": "About,Values,Values,Values\n" + CLEAN,
    "units": f"{HEAD}\n,m,1,%\n{BODY}",
    "empty rows": CLEAN.replace("\ny", "\n\n  \n,,,\ny") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on data only": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator on one row": CLEAN.replace("7\n", "7,\n"),
    "totals and a footnote": CLEAN + "Total,4.5,2003.625,19\n\nSource: us\n",
    "line break in a label": CLEAN.replace("x,", '"x,\n1",'),
    "labels that float accepts": CLEAN.replace("x,", "20_1,")
    .replace("y,", "20_2,")
    .replace("z,", "inf,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_matrix(read, form):
    table = read(FORMS[form])
    assert table.values.tolist() == MATRIX
    assert table.layout.names == ["a", "b", "c"]
    assert table.layout.units == (["m", "1", "%"] if form == "units" else None)


REFUSALS = {
    "word": (CLEAN.replace("2.5", "about 2"), "'about 2' in line 3, column 'a'.*data.exclude"),
    "word in first row": (CLEAN.replace("1.5", "?"), r"'\?' in line 2, column 'a'"),
    "column of percentages": ("a,b\n1.5,5%\n2.5,6%\n", "'5%' in line 2, column 'b'"),
    "infinity": (CLEAN.replace("4.5", "1e999"), "line 4, column 'b' is infinite"),
    "short row": (
        CLEAN.replace(",7", ""),
        "line 3 .* has 3 cells, but line 1 has 4.*data.separator",
    ),
    "long row": (CLEAN.replace("2.5", "2,5"), "line 3 .* has 5 cells"),
    "unquoted decimal commas": ("a,b,c\n1,5,2,7,3,1\n4,2,8,5,6,9\n", "line 1 .* has 3 cells"),
    "open quote": (CLEAN.replace("y", '"y'), "line 3.*quotation"),
    "doubtful comma": ("a;b\n1,234;5\n2,345;7\n", "'1,234' in line 2.*data.decimal"),
    "doubtful point": ("a;b\n1.234;5\n2.345;7\n", "'1.234' in line 2.*data.decimal"),
    "two decimal marks": (EUROPEAN.replace("4,5", "4.5"), "'4.5' in line 4.*data.decimal"),
    "repeated header": (CLEAN + CLEAN, "'a' in line 5"),
    "doubtful header": (
        lines([[907, 311, 555, 212, 870, 404], *NOISE]),
        "line 1.*data.header=true",
    ),
    "two headers": (lines(["abcdef", range(850, 856), *NOISE]), "line 1.*line 2.*data.header"),
    "header only": (HEAD, "no rows of data"),
    "no numbers": ("a,b\nx,y\nz,w\n", "No column of numbers"),
    "empty": (" \n", "empty"),
    "Latin-1": (CLEAN.replace("x", "é").encode("latin-1"), "UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16-le"), "UTF-8"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_cause(read, case):
    content, message = REFUSALS[case]
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(content)


def test_keys_settle_what_is_ambiguous(read):
    assert read(REFUSALS["doubtful comma"][0], decimal="comma").values[0, 0] == 1.234
    assert read(REFUSALS["doubtful comma"][0], decimal="point").values[0, 0] == 1234
    assert read(REFUSALS["doubtful header"][0], header=True).layout.names[0] == "907"
    assert read(REFUSALS["doubtful header"][0], header=False).values[0, 0] == 907
    assert np.array_equal(read(REFUSALS["two headers"][0], header=2).values, NOISE)
    assert read(CLEAN.replace(",", ":"), separator=":").values.tolist() == MATRIX


@pytest.mark.parametrize("key", ["header", "separator", "decimal", "key", "columns", "exclude"])
def test_a_wrong_setting_is_named(read, key):
    with pytest.raises(InputError, match=f"data.{key}"):
        read(CLEAN, **{key: "nonsense"})


@pytest.mark.parametrize(
    "names",
    [
        range(1960, 1966),
        range(6),
        [400.1, 400.9, 402.3, 402.6, 404.4, 405.1],
        [850, 852, 854, 856, 858, "fat"],
    ],
)
@pytest.mark.parametrize(("title", "units"), [("", []), ("Spectra,,,,,\n", [["nm"] * 6])])
def test_a_header_of_numbers_is_recognised(read, names, title, units):
    table = read(title + lines([names, *units, *NOISE]))
    assert table.layout.names == [str(name) for name in names]
    assert np.array_equal(table.values, NOISE)


@pytest.mark.parametrize(
    "rows", [NOISE, np.sort(NOISE), (NOISE * 9).round(), np.vstack([np.zeros(6), NOISE])]
)
def test_a_first_row_like_the_others_is_data(read, rows):
    table = read(lines(rows))
    assert table.layout.names is None
    assert np.array_equal(table.values, rows)


def test_an_unlabelled_row_of_sums_is_left_out(read):
    table = read(lines(["abcdef", *NOISE, NOISE.sum(0)]))
    assert np.array_equal(table.values, NOISE)
    assert "line 32" in table.notes[0]


def test_columns_without_measurements_are_left_out_and_named(read):
    rows = [[i + 1, 7 * i % 31, f"2020-01-{i + 1:02}", "", *row[:2]] for i, row in enumerate(NOISE)]
    text = lines([["n", "id", "day", "void", "a", "b"], *rows])
    table = read(text)
    assert np.array_equal(table.values, NOISE[:, :2])
    assert all(f"'{name}'" in " ".join(table.notes) for name in ("n", "id", "day", "void"))
    assert read(text, columns=["b", "n"]).values[1].tolist() == [NOISE[1, 1], 2]
    assert read(text, exclude="a").layout.names == ["b"]


def test_unnamed_columns_go_by_position_and_repeated_names_are_told_apart(read):
    assert np.array_equal(read(lines(NOISE), columns=[4, 0]).values, NOISE[:, [4, 0]])
    assert read(lines([["a", "a", "", "b", "c", "d"], *NOISE])).layout.names[:3] == [
        "a",
        "a (2)",
        "column 2",
    ]


def test_rows_with_gaps_stay_and_aside_follows_them(read):
    table = read("kind,y,a,b\nNA,1.5,NA,2.5\ncat,2.5,n/a,#N/A\ndog,,0.5,\n", aside=["kind", "y"])
    np.testing.assert_array_equal(table.values, [[np.nan, 2.5], [0.5, np.nan]])
    assert table.aside["kind"].tolist() == ["NA", "dog"]
    np.testing.assert_array_equal(table.aside["y"], [1.5, np.nan])
    assert "line 3" in table.notes[0]


def test_a_word_does_not_turn_measurements_aside_into_classes(read):
    with pytest.raises(InputError, match="'oops' in line 3"):
        read(CLEAN.replace("2.5", "oops"), aside=["a"])
    assert read(CLEAN.replace("7", "7b"), aside=["c"]).aside["c"].tolist() == ["3", "7b", "9"]


@pytest.mark.parametrize(
    "limit", ["MAX_TEXT_ROWS", "MAX_COLUMNS", "MAX_TEXT_CELLS", "MAX_TEXT_BYTES"]
)
def test_limits_hold_for_the_unpacked_file(tmp_path, monkeypatch, limit):
    path = tmp_path / "table.CSV.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert read_table(path).values.tolist() == MATRIX
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match=r"the limit is 3\."):
        read_table(path)


CELLS = [
    "",
    " ",
    "0",
    "1",
    "2",
    "3",
    "2.5",
    "1,5",
    "1.234",
    "-7e3",
    "1e308",
    "inf",
    "NA",
    "a",
    "b",
    "Total",
    '"',
]


@pytest.mark.filterwarnings("error")
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    rows=st.integers(1, 5).flatmap(
        lambda width: st.lists(
            st.lists(st.sampled_from(CELLS), min_size=width - 1, max_size=width), max_size=8
        )
    ),
    separator=st.sampled_from(",;\t "),
    header=st.sampled_from(["auto", True, False, 2]),
    noise=st.just(b"") | st.binary(max_size=6),
)
def test_any_file_gives_finite_numbers_or_a_message(read, rows, separator, header, noise):
    try:
        table = read("\n".join(map(separator.join, rows)).encode() + noise, header=header)
    except InputError as error:
        assert "table.csv: " in str(error)
        assert "cannot be read as" not in str(error)
    else:
        assert not np.isinf(table.values).any()
        assert np.isfinite(table.values).any(0).all()
        assert np.isfinite(table.values).any(1).all()
        assert table.layout.shape == [table.values.shape[1]]


def named(rows, first=0):
    return [[f"s{i}", *row] for i, row in enumerate(rows, first)]


TOP, BOTTOM = NOISE[:15], NOISE[15:]
SUMMARIES = {
    "mean and SD": [*named(NOISE), ["Mean", *NOISE.mean(0)], ["SD", *NOISE.std(0, ddof=1)]],
    "SD alone, rounded": [*named(NOISE), ["Std. dev.", *NOISE.std(0, ddof=1).round(2)]],
    "unknown beside known": [*named(NOISE), ["CV (%)", *[7] * 6], ["Max", *NOISE.max(0)]],
    "on top": [["Median", *np.median(NOISE, 0)], *named(NOISE)],
    "subtotals": [
        *named(TOP),
        ["Subtotal", *TOP.sum(0)],
        *named(BOTTOM, 15),
        ["Subtotal", *BOTTOM.sum(0)],
        ["Grand Total", *NOISE.sum(0)],
    ],
    "means of groups": [
        *named(TOP),
        ["East Average", *TOP.mean(0)],
        *named(BOTTOM, 15),
        ["West Average", *BOTTOM.mean(0)],
    ],
    "sums under any label": [
        *named(TOP),
        ["East", *TOP.sum(0)],
        *named(BOTTOM, 15),
        ["", *BOTTOM.sum(0)],
        ["World", *NOISE.sum(0)],
    ],
}


@pytest.mark.parametrize("case", SUMMARIES)
def test_summary_rows_are_left_out_and_named(read, case):
    rows = SUMMARIES[case]
    table = read(lines([["name", *"abcdef"], *rows]))
    assert np.array_equal(table.values, NOISE)
    for line, row in enumerate(rows, 2):
        assert (f"line {line} " in table.notes[0]) != row[0].startswith("s")


@pytest.mark.parametrize(
    "labels",
    [["Good", "Average", "Poor"] * 10, ["Y", "N"] * 15, [*"ABCDEFGHIJKLM", "SD", "Max"] * 2],
)
def test_labels_that_only_sound_like_summaries_are_data(read, labels):
    rows = [[label, *row] for label, row in zip(labels, NOISE, strict=True)]
    table = read(lines([["name", *"abcdef"], *rows, ["Total", *NOISE.sum(0)]]))
    assert np.array_equal(table.values, NOISE)


def test_a_point_before_three_digits_is_in_doubt_unless_commas_separate(read):
    text = "a\tb\n992\t1.008\n1.091\t984\n"
    with pytest.raises(InputError, match=r"'1\.008' in line 2.*data\.decimal"):
        read(text)
    assert read(text, decimal="comma").values.tolist() == [[992, 1008], [1091, 984]]
    assert read(text.replace("\t", ",")).values[0, 1] == 1.008


@pytest.mark.parametrize("first", ["x", "7"])
def test_an_empty_group_is_refused(read, first):
    with pytest.raises(InputError, match=r"data\.group: line 3, column 'g' is empty"):
        read(f"g,a,b\n{first},1.5,2.5\n,0.5,4.5\n", group="g")
