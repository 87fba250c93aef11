"""Small files of each kind, made on the spot."""

import datetime
import io
import zipfile


def _saved(save, *args, **options):
    save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def pdf(*pages, password=None):
    from pypdf import PdfWriter
    from pypdf.generic import DictionaryObject, NameObject, StreamObject

    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), StreamObject()
        page.update(entries(Resources=entries(Font=entries(F1=font))))
        stream.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return _saved(writer.write)


def word():
    import docx

    document = docx.Document()
    document.add_paragraph("Before the table")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Fee", "40 €"), strict=True):
        cell.text = text
    document.add_paragraph("After it")
    return _saved(document.save)


def excel():
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["Smith, J", datetime.date(2026, 3, 4), 1.5, "=C1*2"])
    book.create_sheet("Costs").append(["rent", 0])
    return _saved(book.save)


def picture(size=(40, 20), kind="png"):
    from PIL import Image

    return _saved(Image.new("RGB", size, "red").save, kind)


def archive(**members):
    def save(file):
        with zipfile.ZipFile(file, "w") as zipped:
            for name, content in members.items():
                zipped.writestr(name, content)

    return _saved(save)
