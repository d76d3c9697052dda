from tests.support.processes import KEY, Server


def remote_role(name, remote, more="", graph_id="lead_agent"):
    """The settings of a role that runs on that server."""
    lines = [f"[roles.{name}]", 'description = "Works elsewhere"', f'graph_id = "{graph_id}"' if graph_id else "", more]
    if isinstance(remote, Server):
        lines += [f'url = "{remote.url}/api"', f'headers = {{ x-api-key = "{KEY}" }}']
    else:
        lines += [f'url = "{remote.url}"']
    return "\n".join([*lines, ""])
