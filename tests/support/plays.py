"""Shorthand for the scripted model's turns."""

ECHO = {"echo": True}


def call(name, /, **args):
    return {"name": name, "args": args}


def calls(*made, **turn):
    return {"calls": list(made), **turn}


def say(text, **turn):
    return {"text": text, **turn}


def task(play, tag="a", **args):
    return call("task", description=f"{play} {tag}", prompt=f"[[play:{play}:{tag}]]", **args)


def background(play, tag="a"):
    return call("start_async_task", description=f"{play} {tag}\n[[play:{play}:{tag}]]")


def write(path, content="text"):
    return call("write_file", path=path, content=content)


def read(path, **args):
    return call("read_file", path=path, **args)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def bash(command, **args):
    return call("bash", command=command, **args)


def fan_out(play, tags):
    """A lead that gives one task to each tag, and then repeats their results."""
    return [calls(*(task(play, tag) for tag in tags)), ECHO]
