"""`junit.xml` against what junit-10.xsd, the schema of Jenkins's xUnit plug-in, allows."""

import re
from dataclasses import replace
from xml.etree import ElementTree

from report_runs import hostile, plain

from nnconform.conformance.results.run import Run
from nnconform.reports.junit import junit

ELEMENTS = {
    # The attributes that it must have, those that it may have, and its children.
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped timestamp hostname id package", "properties testcase"),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "time classname group", "skipped error failure system-out system-err"),
    **dict.fromkeys(("skipped", "error", "failure"), ("", "type message", "")),
    "system-out": ("", "", ""),
}


def test_every_element_and_attribute_is_in_the_schema():
    seen = set()
    for run in (replace(plain(), seconds=12345.6789), hostile(), Run()):
        for element in ElementTree.fromstring(junit(run)).iter():
            required, optional, children = (set(names.split()) for names in ELEMENTS[element.tag])
            assert required <= element.attrib.keys() <= required | optional, element.tag
            assert {child.tag for child in element} <= children
            assert re.fullmatch(r"\d+(\.\d{1,3})?", element.get("time", "0"))
            seen.add(element.tag)
    assert seen == ELEMENTS.keys()
