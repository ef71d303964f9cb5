"""Models and graders: the ways to get a score for an item.

The journal keeps a fingerprint of each scorer, which resuming and ``known`` check. It covers:

- The model's name, base URL (from the environment too), prompts and sampling options.
- The grader, judge, rubric and rules for replies.
- The name of a function, and the words of a command.
- The numbers, texts and functions that a function closes over or has as defaults, and the lists,
  dicts and arrays that it only looks things up in.
- The fields of a frozen dataclass, and another object's ``name``, ``model``, ``checkpoint`` or
  ``path``.

The items have one too. It covers every column, an instruction at the top of their file, and the
bytes of the images, sound, video and documents that a column names.

These are not covered, and may change unnoticed:

- The key, time-out, attempts, rate limit and prices.
- The weights that a server holds under a name, what lies behind an address, and other files that
  your function opens.
- The code inside a function or a program, so that a bug can be fixed.
- Global variables, an object's other attributes, and what a function changes or passes on, such as
  counters, caches and clients.

``function.fingerprint = "checkpoint-1200"`` stands in for the numbers and tables that a function
closes over. Set it whenever the model is chosen by something that is not covered.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
