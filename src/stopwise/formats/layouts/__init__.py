"""Where a benchmark's file keeps the parts of its questions, and how they are sent.

.. rubric:: Options

Up to 26 options are sent after the question, as lines ``A. ...``. They may be in:

- a list, an object, or a string such as ``a) 1, b) 2``, under ``choices``, ``options`` or
  ``endings`` (MMLU and ARC on Hugging Face, HellaSwag, MathQA);
- the question, beside its ``stem`` (ARC, CommonsenseQA);
- lettered or numbered columns: ``A``, ``option_a``, ``choice1``, ``ans0`` (MMLU, BBQ);
- columns of right and wrong answers: ``Correct Answer``, ``Incorrect Answer 1``, ``distractor1``
  (GPQA, SciQ);
- an object of scores: ``target_scores``, ``mc1_targets`` (BIG-bench, TruthfulQA).

In the last two, the file's order would give the answer away, so the options are shuffled. The
item's id seeds the order, so every model and run sees the same one. "None of the above" stays last.

The right option may be given as a label, its text, or a position from 0 or from 1, in a column such
as ``answer``, ``answerKey`` or ``label``. Its meaning is judged over the whole file. If two
meanings fit, or it names several options, the run is refused. Positions in a list count from 0
unless they cannot.

A CSV or TSV file needs no header if each row is a question, its options and a letter, as in MMLU,
or a question and its answer, as in MGSM.

.. rubric:: The rest of the question

``instruction``, ``passage``, ``context``, ``article``, ``body`` and the like
    Are sent before the question. An ``input`` beside an instruction is sent after it.
``system``
    Is sent as a system message.
``messages``, or a question that is a list of chat messages
    Is sent as messages. A closing reply is the answer, and is not sent.
``image``, ``image_1``, ``image_url``
    Are sent as images: PNG, JPEG, GIF or WebP, given as bytes, base64, an address, or a path from
    the file's folder.
``answers``, ``aliases``, or a list as the answer
    Are acceptable answers, any of which is right.

Another column may look like part of the question: by its name, such as ``hypothesis``, by holding
sentences, or because the question has a gap for it. The run is then refused until a prompt says
what to send, as ``{full_question} {hypothesis}`` or ``{full_question}`` does. This check can miss a
column of short values, so look at a dry run of a new file.

.. rubric:: Tools

A column ``tools``, ``functions`` or ``function`` is sent as the request's tools, with any
``tool_choice`` and ``parallel_tool_calls``. No tool is run: an item is one request.

- Definitions may be OpenAI's, Anthropic's, MCP's, or bare as in BFCL and xLAM, also as JSON text in
  a cell. Types such as ``dict`` and ``List[int]`` become JSON Schema's. A dot in a name is sent as
  an underscore, and graders get the file's name back.
- ``messages`` may hold earlier tool calls, and may end with their results.
- A prompt that uses ``{tools}`` sends them as text instead.
- ``tools`` among the sampling options gives all items the same ones. A ``tool_choice`` there
  overrides the items'.

The expected calls may be in:

The closing reply of ``messages``
    Its ``tool_calls``, as in OpenAI's fine-tuning files. A reply of text alone means no call.
``expected_tool_calls``, the answer, ``answers`` or ``tool_calls``
    One or a list of ``{"name": "f", "arguments": {"x": 1}}``, ``{"f": {"x": 1}}`` or ``f(x=1)``.
    ``[]`` or ``none`` means no call, and a blank is refused.
``expected_tool``
    A name. Without ``expected_arguments``, any arguments will do.
``ground_truth``, as in BFCL
    ``{"f": {"x": [1, 2, ""]}}`` allows any listed value, or none if ``""`` is listed. BFCL keeps
    these in files of their own, so join them by id first. Its tasks of several turns are refused.

.. rubric:: Expected answers

An answer is read as it was meant, or a built-in grader refuses it before the first call, and prints
the options that settle it. Your own function gets it as written.

``0,125``, ``1.234,5``
    A number with a decimal comma. ``1,250`` is read as the file's other answers suggest. It is
    refused if they disagree, or if a file with semicolons gives no clue.
``#DIV/0!``, ``#N/A``
    A spreadsheet's error, which is refused.
``equals: x``, ``contains: x``, ``contains-any: x, y``
    promptfoo's assertion, whose values are the answers. The run's grader reads the reply. Other
    assertions, and several for one item, need a judge.
``{"text": [...]}``, ``{"spans": ["x"]}``
    The texts in the object, as in SQuAD and DROP. Several ``spans`` may be alternatives or all
    needed, so they are refused, as are other objects around an answer.
``x|y``
    Refused, since it may be one answer or several.

.. rubric:: Nested files

Questions that are listed under a passage each become an item, and inherit the fields around them.
SQuAD, DROP, RACE, CoQA, QuAC and MultiRC need no option. For another file, give the path to its
questions as the ``text`` column, such as ``sections[].quiz[].ask``.

- In a conversation, as in CoQA and QuAC, the earlier questions and their answers are sent too.
- MultiRC's answers become options, and any right one counts. That is not its published metric.
- A list of answers means that any one is right. Quoref's lists, of which all are needed, look the
  same, so grade it with your own function.
"""
