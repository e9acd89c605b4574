import numpy as np
import openpyxl
import pandas as pd
import pytest

from binocula import BinoculaError, read_cohort

CLEAN = [
    ["patient", "eye", "image", "se", "al"],
    ["007", "OD", "a.jpg", -6.25, 26.1],
    ["007", "OS", "b.jpg", -5.5, 25.9],
    ["7", "OD", "c.jpg", 1.25, 22.8],
    ["NA", "OS", "d.jpg", "", 24.0],
]
WIDE = [
    ["007", "a.jpg", -6.25, 26.1, "b.jpg", -5.5, 25.9],
    ["7", "c.jpg", 1.25, 22.8, "", "", ""],
    ["NA", "", "", "", "d.jpg", "", 24.0],
]


def text(rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in rows)


@pytest.fixture
def write(tmp_path):
    def written(contents, name="sheet.csv", encoding="utf-8"):
        contents = contents if isinstance(contents, str) else text(contents)
        (tmp_path / name).write_bytes(contents.encode(encoding))
        return tmp_path / name

    return written


def assert_clean(sheets, **options):
    cohort = read_cohort(sheets, "se,al", **options)
    found = cohort.rows[["patient", "view", "image"]].join(cohort.values).astype(object).fillna("")
    assert sorted(found.to_numpy().tolist()) == sorted(CLEAN[1:])


def test_semicolons_and_decimal_commas(write):
    rows = [[str(c).replace(".", ",") if isinstance(c, float) else c for c in r] for r in CLEAN]
    assert_clean(write(text(rows, ";"), encoding="utf-16"))


def test_titles_empty_rows_and_other_spellings(write):
    header = [" Patient ID", "EYE", "File name", "Spherical equivalent (D)", "Axial Length (mm)"]
    rows = [
        ["007", "R", "a.jpg", "−6.25 D", "26.1 mm"],
        [""] * 5,
        ["007", "左", "b.jpg", "-5.00DS/-1.00DC×10", 25.9],
    ]
    assert_clean(
        write(
            [
                ["Myopia clinic", "", "", "", ""],
                ["Printed", "Monday"],
                [],
                header,
                ["", "", "", "D", "mm"],
                *rows,
                *CLEAN[3:],
                ["End of list"],
            ]
        )
    )


@pytest.mark.parametrize(
    "header",
    [
        [["ID", "Right-Fundus", "SE_OD", "AL OD", "Left-Fundus", "SE (OS)", "OS axial length"]],
        [["", "OD", "", "", "OS", "", ""], ["ID", "image", "SE", "AL", "image", "SE", "AL"]],
        [
            ["ID", "Right eye", "", "", "Left eye", "", ""],
            ["", "image", "SE", "AL", "image", "SE", "AL"],
        ],
        [["ID", "image_R", "SE_R", "AL_R", "imageL", "LE SE", "左眼眼轴"]],
    ],
)
def test_one_row_a_patient(write, header):
    assert_clean(write([*header, *WIDE]))


def test_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Patient", "Eye", "Image", "Measured"],
        [None, None, None, "SE", "AL"],
        *CLEAN[1:],
    ]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:C2", "D1:E1", "A3:A4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    assert_clean(tmp_path / "merged.xlsx")


def test_a_file_or_worksheet_an_eye(write, tmp_path):
    table = pd.DataFrame(CLEAN[1:], columns=CLEAN[0])
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="Notes")
        for eye, part in table.groupby("eye"):
            part.drop(columns="eye").to_excel(book, sheet_name=eye, index=False)
            part.drop(columns="eye").to_csv(tmp_path / f"data_{eye}.csv", index=False)
    assert_clean(tmp_path / "both.xlsx")
    assert_clean([tmp_path / "data_OD.csv", tmp_path / "data_OS.csv"])


def test_sheets_with_different_columns_are_joined(write):
    assert_clean(
        [
            write([row[:4] for row in CLEAN], "a.csv"),
            write([row[:2] + row[4:] for row in CLEAN], "b.csv"),
        ]
    )


def test_other_headers(write):
    path = write([["nr", "eye", "image", "equiv", "length"], *CLEAN[1:]])
    assert_clean(path, columns={"patient": "nr", "se": "equiv", "al": "length"})
    with pytest.raises(BinoculaError, match="nearest headers are: length"):
        read_cohort(path, "lenght", columns={"patient": "nr"})
    with pytest.raises(BinoculaError, match="could each be se"):
        read_cohort(write([[*CLEAN[0][:4], "SE"], *CLEAN[1:]]), "se")


def test_sphere_and_cylinder(write):
    cells = [("-5.00", "-0.75"), ("-2", ""), ("PL", "DS"), ("", "")]
    rows = [[n, "OD", f"{n}.jpg", *pair] for n, pair in enumerate(cells)]
    cohort = read_cohort(write([["patient", "eye", "image", "Sph", "Cyl"], *rows]), "se")
    np.testing.assert_array_equal(cohort.label("se"), [-5.375, -2, 0, np.nan])
    with pytest.raises(BinoculaError, match="no cylinder"):
        read_cohort(write([["patient", "eye", "image", "Sph", "other"], *rows]), "se")


def test_every_invalid_cell_is_listed_or_skipped(write):
    cells = [(-600, 0, 0), (-1, -200, 999), (-1, 0, "6/12"), (-1, 0, 24)]
    path = write(
        [
            ["patient", "image", "sphere", "cylinder", "al"],
            *([n, f"{n}.jpg", *c] for n, c in enumerate(cells)),
        ]
    )
    with pytest.raises(BinoculaError, match="5 problems") as error:
        read_cohort(path)
    assert all(f"cell {cell}" in str(error.value) for cell in ("C2", "E2", "D3", "E3", "E4"))
    cohort = read_cohort(path, skip_invalid=True)
    assert cohort.values.count().tolist() == [2, 1]
    assert len(cohort.problems) == 5


def test_lost_minus_signs(edited):
    with pytest.raises(BinoculaError, match="minus signs"):
        read_cohort(edited(lambda table: table.assign(se=table["se"].abs())), "se")


def test_kinds_and_levels_of_targets(sheet, edited):
    targets = read_cohort(sheet, "age,long,al,high_myopia").layout.targets
    assert [(t.binary, t.per_view) for t in targets] == [
        (False, False),
        (True, True),
        (False, True),
        (True, True),
    ]
    assert not read_cohort(sheet, "long:continuous").layout.targets[0].binary
    words = read_cohort(
        edited(lambda t: t.assign(long=t["long"].map({0: "No", 1: "TRUE"}))), "long"
    )
    np.testing.assert_array_equal(words.label("long"), pd.read_csv(sheet)["long"])
    with pytest.raises(BinoculaError, match="'9' is not 0/1"):
        read_cohort(edited(lambda t: t.assign(long=[9, *t["long"][1:]])), "long")


def test_high_myopia_follows_the_cutoff(write):
    cohort = read_cohort(write(CLEAN), "al,high_myopia")
    np.testing.assert_array_equal(cohort.label("high_myopia"), [1, 0, 0, np.nan])
    np.testing.assert_array_equal(cohort.with_cutoff(-5.5).label("high_myopia"), [1, 1, 0, np.nan])


def test_visits_are_exams_and_conflicts_name_both_rows(write):
    rows = [["1.0", "OD", "a.jpg", -1, 24], ["1.0", "OD", "b.jpg", -2, 24]]
    cohort = read_cohort(write([[*CLEAN[0], "visit"], [*rows[0], 1], [*rows[1], 2]]))
    assert cohort.exams().tolist() == [[0, -1], [1, -1]]
    assert set(cohort.rows["patient"]) == {"1"}
    with pytest.raises(BinoculaError, match=r"row 3: repeats .* row 2 with different labels"):
        read_cohort(write([CLEAN[0], *rows]))
    assert len(read_cohort(write([CLEAN[0], rows[0], rows[0]])).rows) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,OD,1_left.jpg,-1,24", "the sheet says OD, the file name says OS"),
        ("1,OU,a.jpg,-1,24", "cell B2 .*not an eye"),
        (",OD,a.jpg,-1,24", "patient is missing"),
        ("1.23457E+11,OD,a.jpg,-1,24", "rounded"),
        ("1,OD,a.jpg,-1,5,24,1", "row 2 has 7 cells"),
        ('1,OD,"a.jpg,-1,24\n2,OD,b.jpg,-1,24', "quotation mark"),
    ],
)
def test_doubtful_rows_are_named(write, row, message):
    with pytest.raises(BinoculaError, match=message):
        read_cohort(write(f"{text(CLEAN[:1])}\n{row}"))


def test_images_are_matched_by_name(write, touch):
    folder = touch(
        "RET002OD.jpg",
        "20_right.jpg",
        "a/31-R1.jpg",
        "007_right.jpg",
        "._20_right.jpg",
        ".DS_Store",
        "Thumbs.db",
    )
    path = write([["ID", "eye", "al"], *([p, "OD", 24] for p in ("#002", "20", "31", "7"))])
    assert read_cohort(path, images=folder).rows["image"].tolist() == [
        "RET002OD.jpg",
        "20_right.jpg",
        "a/31-R1.jpg",
        "",
    ]
    touch("a/31-R2.jpg")
    with pytest.raises(BinoculaError, match=r"31-R1\.jpg and a/31-R2\.jpg"):
        read_cohort(path, images=folder)
    assert (
        read_cohort(path, images=folder, pattern="{patient}-{eye}2").rows["image"][2]
        == "a/31-R2.jpg"
    )


def test_paths_as_windows_writes_them(write, touch):
    folder = touch("2/2_l1.JPG", "眼底 照片/my scan.png")
    rows = [[2, "OS", "2\\2_l1.jpg", -1, 24], [3, "OS", "眼底 照片\\My scan.png", -1, 24]]
    found = read_cohort(write([CLEAN[0], *rows], "images/sheet.csv")).rows["path"]
    assert (folder / "2/2_l1.JPG").samefile(found[0])
    assert (folder / "眼底 照片/my scan.png").samefile(found[1])


def test_the_limit_of_outcomes(write):
    names = [f"t{n}" for n in range(17)]
    with pytest.raises(BinoculaError, match="34 outcomes"):
        read_cohort(
            write([["patient", "eye", "image", *names], [1, "OD", "a.jpg", *range(17)]]), names
        )
