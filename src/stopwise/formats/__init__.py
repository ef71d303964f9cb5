"""The tables that `stopwise.read_items` and `stopwise.read_results` read.

.. rubric:: Files

The kind of a file is judged by its content.

CSV and TSV
    Commas, semicolons, tabs or bars. A ``sep=`` line, and a code fence around the table, are read.
xlsx
    Formulas are read by their saved values, and ids by a format such as ``000``.
JSON Lines
    An object on each line.
JSON
    A list of objects, also inside a wrapper; an object of columns; objects keyed by id; or pandas'
    ``columns``, ``records`` and ``split`` forms.
Parquet and Arrow
    Any Parquet file, and the streams that the ``datasets`` library saves.
In memory
    pandas, Polars, Arrow, a list of dicts or a dict of lists.

- Text may be UTF-8 or UTF-16, with any line ends, and gzipped. Windows-1252 is read with a warning.
- In CSV and workbooks, the header may stand anywhere in the first 50 rows. Blank rows are ignored,
  and a last row of totals is left out with a warning.
- In CSV, JSON and workbooks, ids and names lose surrounding spaces and are put in Unicode's
  composed form. A warning points out names that differ only in case, and ids such as ``1.2E+07``
  that a spreadsheet has reformatted.
- Questions and answers keep their characters. Only one-line cells of CSV files and workbooks are
  trimmed and composed as names are.

.. rubric:: Column names

Letter case, spaces and punctuation do not matter. Semicolons part the groups of names below. An
earlier group wins, and two columns from one group are ambiguous, so you are asked to choose.

``model``
    model; model_name, model_id; llm, checkpoint
``item``
    item; item_id; id, question_id, sample_id, doc_id, instance_id, example_id, problem_id,
    prompt_id, qid; uid, unique_id, test_id, case_id; task_id; index, idx
``task``
    task; task_name; benchmark, dataset; subject; subset; category
``variant``
    variant; phrasing, variant_id
``score``
    score; correct, is_correct, acc, accuracy, pass, passed, success, exact_match, grade, rating,
    reward; result, outcome, value
``text``
    text; question; problem; prompt; instruction; input; query
``answer``
    answer; target, reference, ground_truth, gold, expected, ideal; correct_answer, expected_answer,
    expected_output, reference_answer, gold_answer; golden_answer, golden_answers, true_answer,
    gt_answer
``response``
    response; output; completion; model_output; prediction

``columns={ROLE: NAME}`` names any other column, and an empty name says that there is none. NAME may
be a JMESPath path into a row, such as ``gold.spans`` or ``turns[0].content``, also into JSON in the
cells of a CSV file. A column of that very name comes first.

.. rubric:: Ids

An item is identified by its task and id. Ids are text, so ``007`` stays ``007``. Without a column
of ids, the id is a digest of the question, which survives sorting and agrees between files. Items
with the same text get a digest of their whole row. A first column without a name, as pandas writes
its index, holds the ids of an items file or a wide table.

.. rubric:: Limits

Tables are held in memory, and a file that passes a limit is refused.

===================================================== ==========================
What                                                  Limit
===================================================== ==========================
One file, or one member of an archive                 8 GiB; 1 GiB from a pipe
All the members of an archive                         64 GiB
Expansion of ZIP or gzip, beyond the first 256 MiB    500 times its size
Nesting in JSON                                       200 levels
Columns                                               100,000
Cells of Parquet and regular CSV                      2 billion
Cells of other tables                                 200 million
Files in a folder                                     1 million
===================================================== ==========================
"""
