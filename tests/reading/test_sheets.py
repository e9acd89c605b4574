import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlwt
from odf import opendocument, style, table, text

from binocula.errors import BinoculaError
from binocula.reading.sheets.grids import MAX_BYTES, read_grids

FORMATS = ["xlsx", "xls", "ods"]
MAX_ROWS = 1_000_000


def rows_of(path, encoding=None):
    (grid,) = read_grids(path, encoding)
    return grid.rows


def save_xlsx(path, rows, number_format=None, merge=False):
    book = openpyxl.Workbook()
    book.active.title = "data"
    for row in rows:
        book.active.append(row)
    if number_format:
        book.active["A1"].number_format = number_format
    if merge:
        book.active.merge_cells("A1:B2")
    book.create_sheet("hidden").sheet_state = "hidden"
    book["hidden"]["A1"] = "secret"
    book.save(path)
    assert "xl/workbook.xml" in zipfile.ZipFile(path).namelist()
    return path


def save_xls(path, rows, number_format=None, merge=False):
    book = xlwt.Workbook()
    page = book.add_sheet("data", cell_overwrite_ok=True)
    errors = {"#VALUE!": 0x0F, "#N/A": 0x2A}
    dates = {date: "m/d/yy", datetime: "m/d/yy h:mm", time: "h:mm"}
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            code = number_format or dates.get(type(cell), "General")
            if cell in errors:
                page.row(r).set_cell_error(c, errors[cell])
            else:
                page.write(r, c, cell, xlwt.easyxf(num_format_str=code))
    if merge:
        page.merge(0, 1, 0, 1)
    hidden = book.add_sheet("hidden")
    hidden.write(0, 0, "secret")
    hidden.visibility = 1
    book.save(path)
    assert path.read_bytes().startswith(b"\xd0\xcf\x11\xe0")
    return path


def ods_cell(shown=None, **attributes):
    cell = table.TableCell(**attributes)
    if shown is not None:
        cell.addElement(text.P(text=shown))
    return cell


def as_ods_cell(value):
    if isinstance(value, bool):
        return ods_cell("WAHR", valuetype="boolean", booleanvalue=value)
    if isinstance(value, int | float):
        return ods_cell(f"{value:.1f}", valuetype="float", value=value)
    if isinstance(value, date):
        return ods_cell("3/4/21", valuetype="date", datevalue=value.isoformat())
    if isinstance(value, time):
        return ods_cell("9:05 AM", valuetype="time", timevalue=f"PT{value:%HH%MM%SS}")
    return ods_cell(value) if value is None or isinstance(value, str) else value


def save_ods(path, rows, repeats=None, merge=False):
    book = opendocument.OpenDocumentSpreadsheet()
    hide = style.Style(name="hide", family="table")
    hide.addElement(style.TableProperties(display="false"))
    book.automaticstyles.addElement(hide)
    pages = table.Table(name="data"), table.Table(name="hidden", stylename=hide)
    for page, content in zip(pages, (rows, [["secret"]])):
        for index, row in enumerate(content):
            element = table.TableRow(numberrowsrepeated=(repeats or {}).get(index, 1))
            for value in row:
                element.addElement(as_ods_cell(value))
            page.addElement(element)
        book.spreadsheet.addElement(page)
    if merge:
        for span in ("numberrowsspanned", "numbercolumnsspanned"):
            pages[0].firstChild.firstChild.setAttribute(span, 2)
    book.save(path)
    assert zipfile.ZipFile(path).read("mimetype").endswith(b"opendocument.spreadsheet")
    return path


SAVE = {"xlsx": save_xlsx, "xls": save_xls, "ods": save_ods}


def rewrite(path, change):
    """The same archive as another program would spell its XML."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode("latin-1") for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content).encode("latin-1"))
    return path


@pytest.mark.parametrize("suffix", FORMATS)
def test_workbooks(tmp_path, suffix):
    rows = [
        ["Right eye", None, " 007 ", "右", None],
        [None, None, 12.0, -6.256, True],
        [],
        [date(2021, 3, 4), datetime(2021, 3, 4, 10, 30, 5), time(9, 5)],
    ]
    (grid,) = read_grids(SAVE[suffix](tmp_path / f"book.{suffix}", rows, merge=True))
    assert (grid.label, grid.numbers) == (f"book.{suffix} [data]", [1, 2, 4])
    assert grid.rows == [
        ["Right eye", "Right eye", "007", "右", ""],
        ["Right eye", "Right eye", "12", "-6.256", "True"],
        ["2021-03-04", "2021-03-04T10:30:05", "09:05:00", "", ""],
    ]


def test_dates_counted_from_1904(tmp_path):
    path = save_xlsx(tmp_path / "a.xlsx", [[42797]], "d-mmm-yy")
    rewrite(path, lambda _, xml: re.sub(r"<workbookPr\b", '<workbookPr date1904="1"', xml))
    assert rows_of(path) == [["2021-03-04"]]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_damaged_workbook_is_refused(tmp_path, suffix):
    path = SAVE[suffix](tmp_path / f"a.{suffix}", [["a"]])
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(BinoculaError, match="cannot be opened as a workbook"):
        read_grids(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_errors_and_formulas_without_a_value_are_not_blank(tmp_path, suffix):
    row = {
        "xlsx": ["#VALUE!", "#N/A", "=1+1"],
        "xls": ["#VALUE!", "#N/A", xlwt.Formula("1+1")],
        "ods": [
            ods_cell("#VALUE!", formula="of:=A9", valuetype="string", stringvalue=""),
            ods_cell("#N/A", formula="of:=NA()", valuetype="float", value=0),
            ods_cell(formula="of:=1+1"),
        ],
    }[suffix]
    path = SAVE[suffix](tmp_path / f"a.{suffix}", [row])
    assert rows_of(path) == [["#VALUE!", "#N/A", "#formula without a value"]]


def test_an_ods_error_code_is_marked_and_empty_text_is_blank(tmp_path):
    row = [ods_cell("", formula='of:=""'), ods_cell("Err:502", formula="of:=SQRT(-1)")]
    assert rows_of(save_ods(tmp_path / "a.ods", [row])) == [["", "#Err:502"]]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<x:c t='e' s='0' r='A1'>\n<x:f>1/0</x:f>\n<x:v>#DIV/0!</x:v></x:c>", "#DIV/0!"),
        ('<x:c t="e"/>', "#error"),
        ('<x:c><x:f t="shared" si="0"/></x:c>', "#formula without a value"),
        ('<x:c t="str"><x:f>C1</x:f></x:c>', "#formula without a value"),
        ("<x:c><x:f>1+1</x:f><x:v>0</x:v></x:c>", "#formula without a value"),
        ("<x:c><x:f>1+1</x:f><x:v>2</x:v></x:c>", "2"),
        ('<x:c t="d"><x:v>2021-03-04T00:00:00Z</x:v></x:c>', "2021-03-04"),
        (
            '<x:c t="inlineStr"><x:is><x:r><x:t>O</x:t></x:r><x:r><x:t>D_x000D_</x:t></x:r>'
            "<x:rPh><x:t>migi</x:t></x:rPh></x:is></x:c>",
            "OD",
        ),
    ],
)
def test_xlsx_of_other_writers(tmp_path, cell, expected):
    sheet = (
        '<x:worksheet xmlns:x="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
        f"<x:sheetData><x:row>{cell}<x:c><x:v>1</x:v></x:c></x:row></x:sheetData></x:worksheet>"
    )
    path = save_xlsx(tmp_path / "a.xlsm", [])
    rewrite(path, lambda name, xml: sheet if name.endswith("sheet1.xml") else xml)
    assert rows_of(path) == [[expected, "1"]]


def test_formulas_that_excel_calculated_keep_zero_and_empty_text(tmp_path):
    def as_excel(_, xml):
        cells = '<c t="str"><f>""</f><v></v></c><c><f>1-1</f><v>0</v></c>'
        return re.sub("<c .*</c>", cells, xml).replace('fullCalcOnLoad="1"', "")

    assert rows_of(rewrite(save_xlsx(tmp_path / "a.xlsx", [[1]]), as_excel)) == [["", "0"]]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("value", "number_format", "shown", "expected"),
    [
        (7, "000", "007", "007"),
        (0, "00000", "00000", "00000"),
        (7, '"P"000', "P007", "P007"),
        (1234, r"\P000", "P1234", "P1234"),
        (1002, "000-000", "001-002", "001-002"),
        (7, "[<1000]000;00000", "007", "007"),
        (7, "[Blue]0000_);@", "0007 ", "0007"),
        (7.5, "000", "008", "7.5"),
        (-6.256, "0.00", "-6.26", "-6.256"),
        (3, "00.00", "03.00", "3"),
        (1002, "#,##0", "1,002", "1002"),
        (26, '0" mm"', "26 mm", "26"),
        (6, "+0.00;-0.00", "+6.00", "6"),
        (-7, "000;[Red]000", "007", "-7"),
        (-6, "0.00;(0.00)", "(6.00)", "-6"),
        (0, '0;-0;"-"', "-", "0"),
        (0.5, "000%", "050%", "0.5"),
        (1, "0000%", "0100%", "1"),
        (6, "-0.00", "-6.00", "#stored as 6 but shown as -6.00"),
    ],
)
def test_number_formats(tmp_path, suffix, value, number_format, shown, expected):
    path = tmp_path / f"a.{suffix}"
    if suffix == "ods":
        save_ods(path, [[ods_cell(shown, valuetype="float", value=value)]])
    else:
        SAVE[suffix](path, [[value]], number_format)
    assert rows_of(path) == [[expected]]


NOTES = {
    "utf-8": "très flou, 左眼",
    "utf-8-sig": "très flou",
    "utf-16": "左眼模糊",
    "utf-16-le": "très flou",
    "gbk": "左眼模糊 需要复查",
    "cp1252": "très flou à gauche",
    "shift_jis": "白内障のため再検査",
    "big5": "影像模糊 需要複查",
    "cp1251": "миопия высокой степени",
    "euc_kr": "고도근시 재검사 필요",
}


@pytest.mark.parametrize("encoding", NOTES)
@pytest.mark.parametrize(("separator", "end"), [(";", "\r\n"), ("\t", "\n"), ("|", "\r")])
def test_encodings_separators_and_line_ends(tmp_path, encoding, separator, end):
    rows = [["patient", "se", "note"], ["007", "-6,25", NOTES[encoding]], ["7", "1,5", ""]]
    path = tmp_path / "a.csv"
    path.write_bytes("".join(separator.join(row) + end for row in rows).encode(encoding))
    assert rows_of(path) == rows


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "big5"])
def test_eyes_as_the_only_foreign_text(tmp_path, encoding):
    rows = [[str(n // 2), "右左"[n % 2], f"{n}.jpg", "-1.25"] for n in range(24)]
    (tmp_path / "a.csv").write_text("".join(",".join(row) + "\n" for row in rows), encoding)
    assert rows_of(tmp_path / "a.csv") == rows


def test_an_accent_after_many_plain_rows(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(("1,Smith,a.jpg\n" * 20_000 + "2,Müller,b.jpg\n").encode("cp1252"))
    assert rows_of(path)[-1] == ["2", "Müller", "b.jpg"]


def test_a_doubtful_encoding_is_refused_and_the_remedy_works(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("sex,patient\nм,1\nж,2\n".encode("cp1251"))
    with pytest.raises(BinoculaError, match=r"--encoding NAME.*cp1251"):
        read_grids(path)
    assert rows_of(path, "cp1251")[1:] == [["м", "1"], ["ж", "2"]]
    with pytest.raises(BinoculaError, match="row 2 is not utf-8 text"):
        read_grids(path, "utf-8")
    for name in ("klingon", "base64"):
        with pytest.raises(BinoculaError, match=f"'{name}' is not a known encoding"):
            read_grids(path, name)


def test_a_byte_order_mark_outranks_the_encoding_given_for_other_sheets(tmp_path):
    (tmp_path / "a.csv").write_text("eye\n右\n", "utf-8-sig")
    assert rows_of(tmp_path / "a.csv", "cp1252") == [["eye"], ["右"]]


@pytest.mark.parametrize("first", ["sep=;", '"sep=;"', "\ufeffSEP=;"])
def test_a_declared_separator(tmp_path, first):
    (tmp_path / "a.csv").write_bytes(f"{first}\r\nse, D;al, mm\r\n-1,5;24,1\r\n".encode())
    (grid,) = read_grids(tmp_path / "a.csv")
    assert (grid.rows, grid.numbers) == ([["se, D", "al, mm"], ["-1,5", "24,1"]], [2, 3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a sheet"), (b"<html><table>", "HTML"), (b"", "empty")],
)
def test_other_files_under_a_sheets_name(tmp_path, content, cause):
    (tmp_path / "a.xls").write_bytes(content)
    with pytest.raises(BinoculaError, match=cause):
        read_grids(tmp_path / "a.xls")


def test_ods_repeats(tmp_path):
    def empty():
        return ods_cell(numbercolumnsrepeated=16_000)

    rows = [[ods_cell("5", numbercolumnsrepeated=2), empty()], [empty()], ["end"], [empty()]]
    (grid,) = read_grids(save_ods(tmp_path / "a.ods", rows, {0: 2, 1: 500_000, 3: 548_000}))
    assert (grid.rows, grid.numbers) == ([["5", "5"], ["5", "5"], ["end", ""]], [1, 2, 500_003])


@pytest.mark.parametrize(
    ("columns", "rows", "limit"),
    [(1, 10**9, "1,000,000 rows"), (10**9, 1, "columns"), (16_000, 10**5, "50,000,000 cells")],
)
def test_ods_repeats_past_a_limit(tmp_path, columns, rows, limit):
    path = save_ods(tmp_path / "a.ods", [[ods_cell("5", numbercolumnsrepeated=columns)]], {0: rows})
    with pytest.raises(BinoculaError, match=limit):
        read_grids(path)


def test_a_stray_far_cell_is_read_or_named(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "patient", "x"
    book.save(tmp_path / "a.xlsx")
    assert read_grids(tmp_path / "a.xlsx")[0].numbers == [1, 1_048_576]
    for row in range(2, 300):
        book.active.cell(row, 1, row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(BinoculaError, match="stray cell, XFD1048576 of worksheet Sheet"):
        read_grids(tmp_path / "a.xlsx")


def test_limits_of_rows_and_bytes(tmp_path):
    (tmp_path / "long.csv").write_text("patient,image\n" + "1,a\n" * (MAX_ROWS + 1))
    rows = "<row><c><v>1</v></c></row>" * (MAX_ROWS + 100)
    book = save_xlsx(tmp_path / "long.xlsx", [[1]])
    rewrite(book, lambda _, xml: xml.replace("<sheetData>", "<sheetData>" + rows))
    for name in ("long.csv", "long.xlsx"):
        with pytest.raises(BinoculaError, match="1,000,000 rows"):
            read_grids(tmp_path / name)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(BinoculaError, match="200 MB"):
        read_grids(tmp_path / "huge.csv")
