"""For Schemathesis."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and isinstance(case.body.get("webhook"), str):
        case.body["webhook"] = ""  # a made-up address might be someone's
