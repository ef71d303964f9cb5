from .inspect_task import InspectTask as InspectTask
from .lm_eval_task import LmEvalTask as LmEvalTask
