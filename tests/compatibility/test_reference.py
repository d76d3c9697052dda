"""One test, so that the reference server starts once however the tests are shared out."""

from tests.compatibility.differences import INTENDED, differences
from tests.compatibility.script import observe_both
from tests.compatibility.table import DOC, table, with_table


def test_we_differ_from_the_reference_only_as_intended_and_as_published(tmp_path):
    reference, ours = observe_both(tmp_path)
    assert {feature: seen for feature, seen in reference.items() if "failed" in seen} == {}
    assert differences(reference, ours) == {feature: facts for feature, (facts, _) in INTENDED.items()}
    published = DOC.read_text()
    assert published == with_table(published, table(reference, ours)), "run python -m tests.compatibility.table --write"
