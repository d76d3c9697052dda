"""The compact profile, for models too small to be trusted with a list of tools.

Offered tools, such a model describes the call it would make, invents the result, or repeats one call until it runs
out of room. So it is never offered any. It makes its choices by filling in JSON that the server holds to a schema, and
those choices become ordinary tool calls here. The log, the cards and recovery see no difference.
"""

from leadhand.agents.compact.steps import call_model

__all__ = ["call_model"]
