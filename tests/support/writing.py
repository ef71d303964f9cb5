"""A simulated writer, solver and target, with a weakness planted in the target."""

import random
import re
from itertools import count

import stopwise as sw

THEMES = {
    "bakery": "{name} bakes {a} trays of {b} {thing} at the bakery oven. How many are baked?",
    "train": "A train with {a} carriages takes {name} and {b} {thing} per carriage. What load?",
    "garden": "{name} plants {a} garden rows beside {b} {thing} each. Count what the soil holds.",
    "library": "The library gives {name} {a} shelves for {b} {thing} apiece. Find the stock.",
    "harbour": "At the harbour {name} sees {a} boats landing {b} {thing}. Give the whole catch.",
    "school": "{name} teaches {a} school classes, needing {b} {thing} a class. Total the order.",
    "factory": "{a} factory machines under {name} press {b} {thing} hourly. State the output.",
    "market": "{name} rents {a} market stalls that sell {b} {thing} daily. Sum up the sales.",
}
THINGS = ["apples", "bricks", "candles", "drums", "eggs", "flags", "gloves", "hats"]
NAMES = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lou"]
WEAKNESSES = {"topic": "harbour", "word": "candles"}


def question(rng, theme, thing):
    a, b = rng.randint(11, 999), rng.randint(11, 999)
    return THEMES[theme].format(name=rng.choice(NAMES), a=a, b=b, thing=thing)


def truth(text):
    first, second = map(int, re.findall(r"\d+", text)[:2])
    return first * second


def word_problems(size=320, seed=0):
    rng = random.Random(seed)
    texts = [question(rng, rng.choice(list(THEMES)), rng.choice(THINGS)) for _ in range(size)]
    return sw.Items(sw.Item(f"q{at}", text=t, answer=str(truth(t))) for at, t in enumerate(texts))


class Cast:
    """Three models, each a function of its prompt.

    The target fails 70% of the questions that hold the `weakness`, and 5% of the rest. The writer
    imitates a random example, and knows nothing of failure. Of its replies 5% are unreadable, 5%
    copy the example and 20% of the rest have a wrong answer. The solver errs 5% of the time.
    """

    def __init__(self, weakness="harbour", seed=0):
        self.weakness, self.seed = weakness, seed
        self._calls = count()

    def target(self, prompt):
        chance = 0.7 if self.weakness in prompt else 0.05
        fails = random.Random(f"target {self.seed} {prompt}").random() < chance
        return f"It comes to {truth(prompt) - 100 * fails}."

    def writer(self, prompt):
        rng = random.Random(f"writer {self.seed} {prompt} {next(self._calls)}")
        example = rng.choice(re.findall(r"<question>(.*\d.*)</question>", prompt))
        theme = next(theme for theme in THEMES if theme in example)
        thing = next(thing for thing in THINGS if thing in example)
        luck = rng.random()
        if luck < 0.05:
            return "Here is a hard one! Let me think."
        text = example if luck < 0.1 else question(rng, theme, thing)
        answer = truth(text) + (rng.random() < 0.2) * rng.randint(1, 9)
        return f"<question>{text}</question>\n<working>Multiply.</working><answer>{answer}</answer>"

    def solver(self, prompt):
        rng = random.Random(f"solver {self.seed} {prompt} {next(self._calls)}")
        answer = truth(prompt) + (rng.random() < 0.05) * rng.randint(1, 9)
        return f"I multiply them.\n<answer>{answer:,}</answer>"

    def serve(self, request):
        """Answer a request to a `FakeServer` as the model that it names."""
        return getattr(self, request.body["model"])(request.prompt)
