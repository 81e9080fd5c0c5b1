"""Writes `score --junit`, in the form that CI systems show."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from harnest_otel.model import UserError
from harnest_otel.pipeline.evaluate.verdict import ReportedTest

# ElementTree would write these as they are, and no XML parser reads them.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, tests: Iterable[ReportedTest]) -> None:
    every = list(tests)
    root = Element("testsuites", _counts(every), name="harnest-otel")
    for group, members in groupby(every, lambda test: test.group):
        listed = list(members)
        suite = SubElement(root, "testsuite", _counts(listed), name=_legal(group))
        for test in listed:
            case = SubElement(suite, "testcase", classname=_legal(group), name=_legal(test.name))
            if test.failure:
                SubElement(case, "failure", message=_legal(test.failure.partition("\n")[0])).text = _legal(test.failure)
            elif test.skipped:
                SubElement(case, "skipped", message=test.skipped)
    indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise UserError(f"--junit: cannot write {path}: {error.strerror}") from None


def _counts(tests: list[ReportedTest]) -> dict[str, str]:
    failures, skipped = sum(bool(test.failure) for test in tests), sum(bool(test.skipped) for test in tests)
    return {"tests": str(len(tests)), "failures": str(failures), "errors": "0", "skipped": str(skipped)}


def _legal(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
