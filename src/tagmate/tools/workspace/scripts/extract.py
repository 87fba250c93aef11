"""Turns the document, page or picture on its input into JSON. A hostile one hurts only this."""

import base64
import copy
import datetime
import io
import json
import logging
import os
import resource
import select
import sys
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

SECONDS = 15  # After this, what was read so far is the result.
MEMORY = 1 << 30
MAX_UNPACKED, MAX_MEMBERS = 250 << 20, 10_000
MAX_PIXELS, MAX_SIDE = 110_000_000, 1568
MAX_ELEMENTS = 20_000  # Picking out a page's main content is more than linear in these.


class Refused(Exception):
    pass


def pdf(file: io.BytesIO) -> Iterator[str]:
    from pypdf import PdfReader

    reader = PdfReader(file)
    if reader.is_encrypted and not reader.decrypt(""):
        raise Refused("it is protected by a password")
    count, empty = len(reader.pages), []
    for number, page in enumerate(reader.pages, 1):
        text = page.extract_text().strip()
        empty.append(not text)
        yield f"[Page {number} of {count}]\n{text or '(no text)'}"
    if all(empty):
        raise Refused("it has no text, and may be a scan")


def word(file: io.BytesIO) -> Iterator[str]:
    import docx
    from docx.oxml.ns import qn

    def text(paragraph: Any) -> str:
        # Going by runs keeps tracked insertions and form fields, which `.text` leaves out.
        runs = paragraph.xpath(".//w:r[not(ancestor::w:moveFrom or ancestor::w:txbxContent)]")
        return "".join(run.text for run in runs)

    def blocks(parent: Any) -> Iterator[str]:
        for child in parent:
            if child.tag == qn("w:p"):
                yield ("- " if child.xpath("w:pPr/w:numPr") else "") + text(child)
                for box in child.xpath("(.//w:txbxContent)[1]"):
                    yield from ("".join(t.text or "" for t in p.iter(qn("w:t"))) for p in box)
            elif child.tag == qn("w:tr"):
                yield " | ".join(" ".join(blocks(cell)) for cell in child.findall(qn("w:tc")))
            else:
                yield from blocks(child)

    return blocks(docx.Document(file).element.body)


def excel(file: io.BytesIO) -> Iterator[str]:
    import csv

    from openpyxl import load_workbook

    def shown(value: object, formula: object) -> object:
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return value.date()
        return formula if value is None else value  # A formula that was never calculated.

    values = load_workbook(file, read_only=True, data_only=True)
    formulas = load_workbook(file, read_only=True)
    yield f"Sheets: {', '.join(values.sheetnames)}"
    for sheets in zip(values.worksheets, formulas.worksheets, strict=True):
        yield f"[Sheet {sheets[0].title}]"
        for sheet in sheets:
            sheet.reset_dimensions()  # Many programs write wrong ones.
        for rows in zip(*(sheet.values for sheet in sheets), strict=True):
            line = io.StringIO()
            csv.writer(line).writerow(map(shown, *rows))
            yield line.getvalue().removesuffix("\r\n").rstrip(",")


def office(file: io.BytesIO) -> Iterator[str]:
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED:
        raise Refused(f"it unpacks to over {MAX_UNPACKED >> 20} MB or {MAX_MEMBERS:,} parts")
    for folder, reader in (("word/", word), ("xl/", excel)):
        if any(name.startswith(folder) for name in archive.namelist()):
            return reader(file)
    raise Refused("it is an archive, but not a Word or Excel file")


def picture(file: io.BytesIO) -> dict[str, Any]:
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None
    image = Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP"))
    size = f"{image.width:,} by {image.height:,} pixels"
    if image.width * image.height > MAX_PIXELS:
        raise Refused(f"at {size} it is too large")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    for kind in ("png", "jpeg"):  # PNG keeps small print sharp, but makes photos huge.
        flat.save(saved := io.BytesIO(), kind, quality=85)
        if saved.tell() < 400_000:
            break
    data = base64.b64encode(saved.getvalue()).decode()
    return {"text": f"An image of {size}.", "image": (f"image/{kind}", data)}


def page(file: io.BytesIO, is_utf8: bool) -> dict[str, Any]:
    """Its address is the first line. All its text is given first, in case the rest never ends."""
    import trafilatura

    url, body = file.readline().decode().strip(), file.read()
    tree = trafilatura.load_html(body.decode() if is_utf8 else body)
    if tree is None:
        return {"text": None}
    title = " ".join((tree.findtext(".//title") or "").split())
    give(whole := {"title": title, "text": trafilatura.html2txt(copy.deepcopy(tree))})
    if sum(1 for _ in tree.iter()) > MAX_ELEMENTS:
        return whole
    with suppress(ValueError):  # A broken <base> costs the page only its relative links.
        tree.make_links_absolute(url, handle_failures="discard")
    text = trafilatura.extract(tree, output_format="markdown", include_links=True, fast=True)
    return whole | {"text": text} if text else whole


def gather(pieces: Iterator[str], wanted: int) -> dict[str, Any]:
    kept, size, deadline = [], 0, time.monotonic() + SECONDS
    for piece in pieces:
        if piece:
            kept.append(piece)
            size += len(piece) + 1
        if size > wanted:
            break
        if time.monotonic() > deadline:
            kept.append("[The rest takes too long to read. Open the file with run_python.]")
            break
    return {"text": "\n".join(kept)[:wanted]}


def give(result: dict[str, Any]) -> None:
    print("\n" + json.dumps(result), flush=True)  # C libraries may have printed warnings before it.


def attempt(work: Callable[[], dict[str, Any]]) -> None:
    try:
        result = work()
    except Refused as error:
        result = {"problem": str(error)}
    except MemoryError:
        result = {"problem": "it needs too much memory"}
    except Exception as error:
        result = {"problem": f"it is damaged or of an unusual kind ({type(error).__name__})"}
    give(result)


def serve_pages(idle_seconds: int) -> None:
    """A copy of this process reads each: it has the parser loaded, and nothing of other pages."""
    import_module("trafilatura")
    jobs, stdin = select.poll(), sys.stdin.buffer
    jobs.register(0, select.POLLIN)
    while jobs.poll(idle_seconds * 1000) == [(0, select.POLLIN)]:
        if not os.fork():
            file = io.BytesIO(stdin.read(int(stdin.readline())))
            attempt(partial(page, file, file.readline() == b"utf-8\n"))
            os._exit(0)
        if os.wait()[1]:
            return
        print(end="\0", flush=True)


def main() -> None:
    for which, cap in ((resource.RLIMIT_AS, MEMORY), (resource.RLIMIT_CPU, 2 * SECONDS)):
        with suppress(ValueError):  # Already lower, or macOS, which has no cap on memory.
            resource.setrlimit(which, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable()
    warnings.simplefilter("ignore")
    sys.modules["numpy"] = None  # type: ignore[assignment]  # Optional, and slow to import.
    kind, option = sys.argv[1], int(sys.argv[2])
    if kind == "pages":
        serve_pages(option)
        return
    file = io.BytesIO(sys.stdin.buffer.read())
    if kind == "picture":
        attempt(lambda: picture(file))
    else:
        attempt(lambda: gather(pdf(file) if kind == "pdf" else office(file), option))


if __name__ == "__main__":
    main()
