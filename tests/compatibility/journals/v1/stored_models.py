"""The simulated models that made these journals."""

from stopwise import Outcome


def new(item):
    if item.text.endswith("+ 13?"):
        return Outcome(failure="truncated", response="It is", tokens=9)
    right = int(item.answer) % 5 > 0
    return Outcome(right, response=item.answer if right else "0", tokens=4, metrics={"steps": 1})


def old(item):
    return int(item.answer) % 2


def on_config(config):
    return config["digits"] < 3 and config.seed % 4 > 0


def writer(request):
    first = sum(map(ord, request.text + request.id)) % 9973
    return f"<question>Add {first} and {first * 4}.</question><answer>{first * 5}</answer>"


def checker(item):
    return int(item.answer) % 7 > 0
