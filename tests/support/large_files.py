"""Files at and beyond the reader's limits, written without holding them in memory."""

import zipfile
from datetime import datetime, timedelta
from itertools import chain

import xlwt

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_ODS = " ".join(f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table", "text"))
XLE_HEAD = "<Body_xle><Ch1_data_header><Identification>do</Identification><Unit>mg/L</Unit></Ch1_data_header><Data>\n"


def minutes(count):
    return (datetime(2015, 1, 1) + timedelta(minutes=at) for at in range(count))


def text_file(path, *parts):
    """Each part is a string, or yields strings."""
    with path.open("w", encoding="utf-8") as file:
        for part in parts:
            file.writelines([part] if isinstance(part, str) else part)
    return path


def logged(path, rows, columns):
    """A time, dissolved oxygen and further columns, `columns` in all."""
    headings = ",".join(["time", "do", *(f"x{at}" for at in range(columns - 2))])
    lines = (f"{moment}{f',{5 + at % 997 / 200:.3f}' * (columns - 1)}\n" for at, moment in enumerate(minutes(rows)))
    return text_file(path, f"{headings}\n", lines)


def long_form(path, samples):
    results = ("ph,7.{},", "do,8.{},mg/L", "codmn,3.{},mg/L", "nh3n,0.1{},mg/L", "tp,0.05{},mg/L")
    lines = (f"A,{moment},{each.format(at % 997)}\n" for at, moment in enumerate(minutes(samples)) for each in results)
    return text_file(path, "site,time,parameter,value,unit\n", lines)


def xle(path, rows, before=""):
    record = '<Log id="1">\n<Date>{0:%Y/%m/%d}</Date>\n<Time>{0:%H:%M:%S}</Time>\n<ms>0</ms>\n<ch1>8.5</ch1>\n</Log>\n'
    return text_file(path, before, XLE_HEAD, map(record.format, minutes(rows)), "</Data></Body_xle>")


def _archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, parts in members.items():
            with archive.open(name, "w") as member:
                for part in parts:
                    member.write(part.encode())
    return path


def xlsx(path, rows=1, columns=2, *, more=(), shared=(), dimension="A1"):
    """Like `logged`. `more` is XML for further rows, and `shared` the texts that they refer to."""
    names = ["time", "do", *(f"x{at}" for at in range(columns - 2))]
    headings = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in names)
    body = (
        f"<row><c><v>{42005 + at / 1440:.6f}</v></c>{f'<c><v>{5 + at % 997 / 200:.3f}</v></c>' * (columns - 1)}</row>"
        for at in range(rows)
    )
    start = f'<worksheet {_MAIN}><dimension ref="{dimension}"/><sheetData><row>{headings}</row>'
    sheets = '<sheets><sheet name="Data" sheetId="1" r:id="a"/></sheets>'
    link = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'
    members = {
        "_rels/.rels": [link.format(f"{_RELATIONS}/officeDocument", "xl/workbook.xml")],
        "xl/workbook.xml": [f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">{sheets}</workbook>'],
        "xl/_rels/workbook.xml.rels": [link.format(f"{_RELATIONS}/worksheet", "worksheets/sheet1.xml")],
        "xl/sharedStrings.xml": chain([f"<sst {_MAIN}>"], map("<si><t>{}</t></si>".format, shared), ["</sst>"]),
        "xl/worksheets/sheet1.xml": chain([start], body, more, ["</sheetData></worksheet>"]),
    }
    return _archive(path, members)


def ods(path, repeated=(1, 1)):
    """One reading, and under it a cell that is repeated over this many rows and columns."""

    def row(*texts, rows=1, columns=1):
        cell = '<table:table-cell table:number-columns-repeated="{}" office:value-type="string"><text:p>{}</text:p>'
        cells = "".join(cell.format(columns, text) + "</table:table-cell>" for text in texts)
        return f'<table:table-row table:number-rows-repeated="{rows}">{cells}</table:table-row>'

    rows = row("time", "do") + row("2015-01-01", "8.5") + row("end", rows=repeated[0], columns=repeated[1])
    table = f'<office:spreadsheet><table:table table:name="Data">{rows}</table:table></office:spreadsheet>'
    members = {
        "mimetype": ["application/vnd.oasis.opendocument.spreadsheet"],
        "META-INF/manifest.xml": ["<manifest/>"],
        "content.xml": [
            f"<office:document-content {_ODS}><office:body>{table}</office:body></office:document-content>"
        ],
    }
    return _archive(path, members)


def xls(path, *strays):
    """One reading, and a stray figure at each of these rows and columns."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    cells = {(0, 0): "time", (0, 1): "do", (1, 0): "2015-01-01", (1, 1): 8.5} | dict.fromkeys(strays, 1)
    for (row, column), cell in cells.items():
        sheet.write(row, column, cell)
    book.save(path)
    return path
