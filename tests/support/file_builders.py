"""Builders of in-memory workbooks, Parquet files and archives."""

import io
import tarfile
import zipfile

import xlsxwriter


def build_workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd.mm.yyyy"}) as workbook:
        for name, sheet_rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(sheet_rows):
                sheet.write_row(row_index, 0, row)
    return content.getvalue()


def build_parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def build_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_tar(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()
